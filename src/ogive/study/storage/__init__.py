"""A results directory: the result cache, the published files, and readers for every format."""
