"""Summarize a study's stored scores and fits as tidy tables."""
