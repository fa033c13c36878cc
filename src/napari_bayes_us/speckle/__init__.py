"""The statistics of ultrasound echoes."""
