"""Telling colour flow and coloured marks from B-mode, which may itself be tinted."""

import numpy as np

from napari_bayes_us.speckle.calibration import SCREEN

_SHADES = 16


def colour_flow(picture: np.ndarray) -> np.ndarray:
    """True where one RGB(A) picture is painted over in colour."""
    channels = np.moveaxis(picture, -1, 0)[:3]
    if len(channels) < 3 or (channels[1:] == channels[0]).all():
        return np.zeros(picture.shape[:-1], bool)
    red, green, blue = channels = np.nan_to_num(channels.astype(np.float32))
    top = channels.max()
    if top > 255 or 0 < top <= 1:
        channels *= 255 / top
    brightness = (red + green + blue) / 3
    hue = np.stack([red - green, blue - green])
    # Bars and the surround are flat, and say nothing of how the echoes are shown.
    echoes = (brightness > 32) & (brightness != np.roll(brightness, 1, axis=-1))
    if echoes.any() and np.quantile(_strength(hue[:, echoes]), 0.25) > SCREEN.tinted:
        hue -= _tint(hue, brightness, echoes)
        return (_strength(hue) > SCREEN.coloured) & (brightness > 32)
    return _strength(hue) > SCREEN.coloured


def _strength(hue: np.ndarray) -> np.ndarray:
    """The widest gap between two channels."""
    return np.maximum(np.abs(hue).max(axis=0), np.abs(hue[0] - hue[1]))


def _tint(hue: np.ndarray, brightness: np.ndarray, echoes: np.ndarray) -> np.ndarray:
    """The usual hue at each pixel's brightness."""
    shades = brightness[echoes] // _SHADES
    seen, hues = np.unique(shades), hue[:, echoes]
    usual = np.transpose([np.median(hues[:, shades == shade], axis=1) for shade in seen])
    return np.stack([np.interp(brightness, (seen + 0.5) * _SHADES, each) for each in usual])
