"""Model weights, and mixtures of several models' posteriors."""
