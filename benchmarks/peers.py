"""Other tools' three-class segmentations of an envelope, numbered by rising brightness.

None of them models speckle, so each gets log power blurred over about a speckle grain,
which serves them far better than the raw envelope.
"""

import numpy as np
from scipy import ndimage


def despeckled(image, sigma=(0.7, 3, 5)):
    return 2 * ndimage.gaussian_filter(np.log(image), sigma)


def by_brightness(labels, level):
    present = np.unique(labels)
    ranks = np.argsort(np.argsort(ndimage.mean(level, labels, present)))
    return 1 + ranks[np.searchsorted(present, labels)]


def otsu(image):
    from skimage.filters import threshold_multiotsu

    level = despeckled(image, (1, 6, 10))  # the best of five widths
    return 1 + np.digitize(level, threshold_multiotsu(level, 3))


def atropos(image):
    import ants

    level = despeckled(image)
    volume = ants.from_numpy(level - level.min() + 1)
    found = ants.atropos(volume, volume * 0 + 1, i="kmeans[3]", m="[0.3,1x1x1]", c="[5,0]")
    return by_brightness(found["segmentation"].numpy(), level)


def dipy(image):
    from dipy.segment.tissue import TissueClassifierHMRF

    level = despeckled(image).astype(float)
    found = TissueClassifierHMRF(verbose=False).classify(
        level - level.min() + 1, 3, 0.1, max_iter=10
    )
    return by_brightness(found[1], level)


def maxflow(image):
    from maxflow.fastmin import aexpansion_grid

    level, start = np.log(ndimage.gaussian_filter(image**2, (0.3, 1.5, 2.5))), otsu(image)
    means = ndimage.mean(level, start, (1, 2, 3))
    costs = (level[..., None] - means) ** 2
    return 1 + aexpansion_grid(costs, 0.5 * (1 - np.eye(3)), max_cycles=2)


PEERS = {
    "Blur and Otsu": otsu,
    "ANTs Atropos": atropos,
    "DIPY HMRF": dipy,
    "PyMaxflow α-expansion": maxflow,
}
