"""MCMC through CmdStan: compilation, the sampler's coordinates, and convergence checks."""
