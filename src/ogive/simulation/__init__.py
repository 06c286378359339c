"""True items, simulated people, and how estimates are scored against the truth."""
