"""How much of each expert's mask the tissue area keeps.

python benchmarks/tissue.py [contact-sheet.png]

The contact sheet shows 60 of the images, with all that is left out tinted red.
"""

import sys
from collections import defaultdict

import numpy as np
from common import DATA, print_table
from PIL import Image

import napari_bayes_us as bus
from napari_bayes_us.speckle.field_of_view import field_of_view

TILE = (320, 240)


def cases():
    """Each image that has masks, with them."""
    found = defaultdict(list)
    for mask in sorted(DATA.rglob("*_*.*")):
        name, _, rest = mask.name.rpartition("_")
        kind, _, suffix = rest.partition(".")
        if kind.startswith(("mask", "tumor", "other")):
            found[mask.with_name(f"{name}.{suffix}")].append(mask)
    return found


def area_of(scan):
    area = field_of_view(scan)
    return np.ones(scan.shape, bool) if area is None else np.asarray(area)


def shares_kept(image, masks):
    """Of the pixels that are not black, for each label of each mask."""
    scan = bus.read(image, signal="display")
    area, lit = area_of(scan), np.asarray(scan.data) > 0
    for mask in masks:
        labels = np.asarray(bus.load(mask).labels)[lit]
        yield from (area[lit][labels == value].mean() for value in np.unique(labels[labels > 0]))


def contact_sheet(images, path):
    sheet = Image.new("RGB", (6 * TILE[0], 10 * TILE[1]))
    for place, image in enumerate(images[:: len(images) // 60][:60]):
        scan = bus.read(image)
        shown = np.repeat(255 * (scan.data[..., None] / 255) ** 0.6, 3, axis=-1)
        shown[~area_of(scan)] = shown[~area_of(scan)] * (0.7, 0, 0) + (70, 0, 0)
        tile = Image.fromarray(shown.astype(np.uint8)).resize(TILE)
        sheet.paste(tile, (place % 6 * TILE[0], place // 6 * TILE[1]))
    sheet.save(path)


if __name__ == "__main__":
    kept = defaultdict(dict)
    for image, masks in cases().items():
        kept[image.parent.name][image.name] = min(shares_kept(image, masks), default=1.0)
    rows = []
    for name, shares in kept.items():
        worst, short = min(shares, key=shares.get), sum(share < 0.99 for share in shares.values())
        rows.append([name, len(shares), short, f"{100 * shares[worst]:.2f}", worst])
    print_table(["Set", "Scans", "Under 99%", "Least kept (%)", "In"], rows)
    if sys.argv[1:]:
        contact_sheet([image for image in cases() if image.suffix == ".png"], sys.argv[1])
    sys.exit(any(share < 0.99 for shares in kept.values() for share in shares.values()))
