"""`coala calibrate`: measures this machine's routines and buses, and saves the profile."""

DEFAULT_SECONDS = 60
FEWEST_SAMPLES = 20
"""That a routine needs for a model."""
