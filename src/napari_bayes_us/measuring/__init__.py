"""Sizes, depths and their intervals."""
