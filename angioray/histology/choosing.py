"""Choose the fields most worth labelling among a cohort's candidates."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.distance import cdist

from angioray.histology.candidates import Candidate

_MAX_COMPARED = 500


def choose_fields(candidates: Sequence[Candidate], count: int) -> list[Candidate]:
    """Return up to `count`, best first. Patients take turns, and so do a patient's slides.

    With a model, the best field is the one it is least sure of, marked down by up to half for
    looking like one already chosen. Without, it is the one most like the tissue that no chosen
    field stands for yet, which favors common looks over artifacts.
    """
    if not candidates:
        return []
    looks = np.array([each.looks for each in candidates])
    looks = (looks - looks.mean(axis=0)) / (looks.std(axis=0) + 1e-6)
    compared = np.linspace(0, len(looks) - 1, min(len(looks), _MAX_COMPARED)).astype(int)
    likeness, covered = _likeness(looks, looks[compared]), np.zeros(len(compared))
    unsure = np.array([each.unsure_fraction or 0 for each in candidates])
    patients = np.array([each.slide.patient_id for each in candidates])
    slides = np.array([each.slide.id for each in candidates])
    patient_turns, slide_turns, repeated = np.zeros((3, len(looks)))
    free, chosen = np.ones(len(looks), bool), []
    for _ in range(min(count, len(looks))):
        gain = np.maximum(likeness - covered, 0).sum(axis=1)
        doubt = unsure * (1 - repeated / 2)
        best = np.lexsort((-gain, -doubt, slide_turns, patient_turns, ~free))[0]
        chosen.append(candidates[best])
        free[best] = False
        patient_turns += patients == patients[best]
        slide_turns += slides == slides[best]
        covered = np.maximum(covered, likeness[best])
        repeated = np.maximum(repeated, _likeness(looks, looks[[best]])[:, 0])
    return chosen


def _likeness(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return 1 for equal looks, falling to 0."""
    return np.exp(-cdist(some, others, "sqeuclidean") / some.shape[1])
