"""The constants that were chosen by trial, on simulations and on the network's public data.

`benchmarks/learn.py` measures what they give.
"""

# Speckle alone tells tissues apart if, of each, less than the first share is wrong where held out,
# and less than the second scores unlike its labelled part. Real images have 0.42 and more of that.
DISTINCT, DISTINCT_IN_VOLUME = (0.06, 0.33), (0.45, 0.6)
# A tissue is even if its brightness varies less over patches than this share of how it does over
# cells: where it is marked, and wherever it is found.
PATCHINESS = 0.55, 0.68

# Sizes about a structure's strokes, as multiples of their extent.
STROKE_WINDOWS, STROKE_BOX = (2.2, 3.2, 4.8), 2.4
# An outline that covers this share of a plane's columns is a layer's.
LAYER_SPAN = 0.9
# A wall's strokes lie within this share of the radius of what it lines,
WALL_REACH = 0.9
# and span this many times its thickness.
WALL_LENGTH = 2.0

# What the rough head's log probabilities count for beside the shapes,
ROUGH_BY_SHAPES = 0.3
# and the shares beside the outlines, from which each class takes its best on held-out planes.
ROUGH_SHARES = 0.2, 0.5, 0.8
# The cost of stretching a taught shape, against the squared misfit of its cells.
STIFFNESS = 60.0

# A scan is flagged if the cosine distance of its features from every taught scan's is more
# than the first of these over the root of their number, and more than the second.
UNLIKE_DISTANCES = 0.15, 0.06
