"""Read response files."""
