"""Morphology on (h, w) boolean masks."""

import cv2
import numpy as np


def dilated(mask: np.ndarray, side: int) -> np.ndarray:
    """Dilate by a square of `side`, made odd."""
    return cv2.dilate(mask.view(np.uint8), np.ones((side | 1, side | 1), np.uint8)).view(bool)


def opened(mask: np.ndarray, side: int) -> np.ndarray:
    """Drop the parts that are narrower than `side`."""
    return dilated(~dilated(~mask, side), side)


def regions(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels of the 4-connected regions, 0 outside them, and the area of each label."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    return labels, stats[:, cv2.CC_STAT_AREA]
