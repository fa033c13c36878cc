"""Provisional."""

import numpy as np

Z90 = 1.645


def evidence(echoes, mask, probability, depth_axis, steps, diameter):
    return {"band": float((probability * (1 - probability)).sum() / mask.sum())}


def interval(kind, name, value, clues):
    spread = (0.03 + clues["band"]) / (1 if name in ("volume", "area") else 2)
    return value * float(np.exp(-Z90 * spread)), value * float(np.exp(Z90 * spread))
