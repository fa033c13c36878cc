"""Gibbs sampling of Potts fields. Knows integer codes and tables, nothing of ultrasound."""
