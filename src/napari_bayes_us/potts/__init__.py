"""Gibbs sampling of Potts fields, from codes or from log odds. Knows nothing of ultrasound."""

LARGEST_BETA = 2.0  # the end of its uniform prior
