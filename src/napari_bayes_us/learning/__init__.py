"""Learning the user's tissues from strokes or masks, as log odds for the Potts sampler."""
