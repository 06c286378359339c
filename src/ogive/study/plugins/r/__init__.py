"""Generators, methods and outcomes in R. R and rpy2 are loaded only if a study names an R file."""
