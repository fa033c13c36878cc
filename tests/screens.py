"""Simulated screenshots of a scanner, with the truth about what is tissue and what is text."""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

SHAPE = (360, 480)
NAME = "DOE^JANE 1961-04-02 ID 0123456"


def b_mode(shape=SHAPE, seed=0):
    """Log-compressed speckle that is wider than it is deep, and never black."""
    noise = np.random.default_rng(seed).normal(size=(2, *shape))
    echo = np.hypot(*ndimage.gaussian_filter(noise, (1, 2.5), axes=(-2, -1)))
    return np.clip(100 + 25 * np.log(echo / echo.mean()), 1, 255).astype(np.uint8)


def fan(top=90):
    y, x = np.mgrid[: SHAPE[0], : SHAPE[1]]
    radius = np.hypot(y - top + 40, x - SHAPE[1] / 2)
    return (radius > 50) & (radius < 290) & (np.abs(x - SHAPE[1] / 2) < 0.7 * (y - top + 40))


def lettered(picture, place, size, grey=255, text=NAME):
    """The picture with text whose top left is at `place`, and where the ink is."""
    canvas = Image.new("L", picture.shape[::-1])
    ImageDraw.Draw(canvas).text(place[::-1], text, 255, ImageFont.load_default(size), "lt")
    cover = np.asarray(canvas) / 255
    return (picture * (1 - cover) + grey * cover).round().astype(np.uint8), cover > 0.3


def screenshot(seed=0):
    """A fan with a black cyst, under a grey header bar; the fan; and the bar's text."""
    picture = b_mode(seed=seed) * fan()
    picture[180:220, 220:260], picture[:50] = 0, 60
    picture, ink = lettered(picture, (12, 10), 22)
    return picture, fan(), ink


def compressed(picture, quality=75):
    file = io.BytesIO()
    Image.fromarray(picture).save(file, "JPEG", quality=quality)
    return np.array(Image.open(file))
