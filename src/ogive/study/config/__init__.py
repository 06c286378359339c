"""A study's config: its schema and files, its conditions and its method variants."""
