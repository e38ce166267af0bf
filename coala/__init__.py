"""COALA runs each BLAS call on the library that will finish first."""
