"""Simulation studies: their config, jobs, stored results and summaries."""
