"""What every part of the package shares. Knows nothing of any one analysis."""
