"""Tables, figures and reports, in memory and on disk."""
