"""The `analyze` and `score` commands: their tables, figures and reports."""
