"""Retina flat mounts: their outline, tip cells and avascular area."""
