"""Samples, augmentation, losses, recipes and metrics."""
