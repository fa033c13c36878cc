import numpy as np
import pytest
from lesion_scenes import scene

import napari_bayes_us as bus


@pytest.fixture(scope="session")
def taught():
    """A model of three masks, whose lesions are label 7."""
    cases = [scene(seed) for seed in range(3)]
    masks = [bus.Labels(7 * np.uint8(m), scan, {7: "cyst"}, {7: (0, 1, 0)}) for scan, m in cases]
    return bus.learn([scan for scan, _ in cases], masks=masks)
