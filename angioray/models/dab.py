"""The built-in model for CD31 and CD34 immunostains: DAB by color deconvolution."""

import cv2
import numpy as np

from angioray.models.card import Card

ID = "dab-2"
"""Stands where a file's hash would. It changes whenever the scores below do."""

CARD = Card(task="vessels", arch="dab", mpp=0.5, stride=1, halo_px=8)

STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]], np.float32)
"""Optical density in red, green and blue of hematoxylin, eosin and DAB (Ruifrok and Johnston)."""

DENSITY = -np.log10((np.arange(256, dtype=np.float32) + 1) / 256)
"""Optical density of each 8-bit value."""

_FAINTEST_DENSITY = 0.2
_STEPS = 100  # Densities are held in uint8, in hundredths.
_, _EOSIN, _DAB = np.linalg.inv(STAINS).T
# The least of three counts: DAB by deconvolution; blue less red, which black pigment lacks; and
# DAB less eosin, since red ink and blood unmix into two parts of DAB to one of eosin.
_UNMIX = np.array([_DAB, [-3, 0, 3], 2 * _DAB - 6 * _EOSIN], np.float32)
_DENSITY_STEPS = np.round(DENSITY * _STEPS).astype(np.uint8)
_ABSORBED = np.round(255 * (1 - 10 ** (-0.6 * np.arange(256) / _STEPS))).astype(np.uint8)
_FAINTEST = int(_ABSORBED[round(_FAINTEST_DENSITY * _STEPS)])
_NEAR = np.ones((5, 5), np.uint8)
_GAP = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))


def score(pixels: np.ndarray) -> np.ndarray:
    """Return uint8 scores for (h, w, 3) pixels; stained ones are above the middle."""
    dab, not_black, not_red = cv2.split(cv2.transform(cv2.LUT(pixels, _DENSITY_STEPS), _UNMIX))
    absorbed = cv2.LUT(cv2.min(dab, cv2.min(not_black, not_red)), _ABSORBED)
    # Blur spreads a dark wall further than a pale one. An edge at half the nearby peak leaves
    # area independent of the stain's strength and of the scan's sharpness.
    peak = np.maximum(cv2.dilate(absorbed, _NEAR), 2 * _FAINTEST)
    return cv2.morphologyEx(cv2.divide(absorbed, peak, scale=255), cv2.MORPH_CLOSE, _GAP)
