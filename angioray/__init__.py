"""Measure blood vessel growth in microscope images."""

__version__ = "0.1.0"
