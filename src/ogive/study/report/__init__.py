"""A study's summary text, figures and report."""
