"""Metric stability: how far the curves could plausibly lie from the estimated ones."""
