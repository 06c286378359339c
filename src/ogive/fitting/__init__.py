"""Estimation: fit a model to responses, and check the computation."""
