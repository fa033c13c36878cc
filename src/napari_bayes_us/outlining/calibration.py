"""The fitted constants of outlining. `python benchmarks/outline.py calibration` repeats the fit."""

# By model, the probability at which the largest likely outline ends; the smallest ends at one
# minus it. The sizes of the two bound the 90% intervals. This is an empirical step: the level is
# the one at which they hold the truth for 90% of patients that the model never saw.
DOUBT = {"network": 0.1, "speckle surface": 0.3}
