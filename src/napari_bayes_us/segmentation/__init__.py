"""Segmentation of a scan into tissue classes by Gibbs sampling."""
