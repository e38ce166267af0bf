"""`coala calibrate`: measures this machine's routines and buses, and saves the profile."""

DEFAULT_SECONDS = 60
