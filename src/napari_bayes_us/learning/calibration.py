"""The constants that were chosen by trial, on simulations and on the network's public data.

`benchmarks/learn.py` measures what they give.
"""

# Speckle alone tells tissues apart if, of each, less than this share is wrong where held out,
DISTINCT_ERROR = 0.06
# and less than this share scores unlike its labelled part. Real scans have 0.42 and more.
UNEVEN_SHARE = 0.33
# Nor may a tissue's brightness vary this much as widely over patches as over single cells.
PATCHINESS = 0.55

# Sizes about a structure's strokes, as multiples of their extent.
STROKE_WINDOWS, STROKE_BOX = (2.2, 3.2, 4.8), 2.4
# An outline that covers this share of a plane's columns is a layer's.
LAYER_SPAN = 0.9
# A wall's strokes lie within this share of the radius of what it lines,
WALL_REACH = 0.9
# and span this many times its thickness.
WALL_LENGTH = 2.0

# What the rough head's log probabilities count for, beside the outlines and beside the shapes.
ROUGH_BY_OUTLINES, ROUGH_BY_SHAPES = 0.25, 0.3
# The cost of stretching a taught shape, against the squared misfit of its cells.
STIFFNESS = 60.0

# A scan is flagged if the cosine distance of its features from every taught scan's is more
# than the first of these over the root of their number, and more than the second.
UNLIKE_DISTANCES = 0.13, 0.05
