"""Linear-Gaussian reconstruction."""
