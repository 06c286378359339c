"""From a config to keyed steps, and from the pending calls of those steps to jobs."""
