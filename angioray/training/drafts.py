"""Leave the suggested fields that no one has checked out of the training data."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from angioray.annotations.drafts import is_draft
from angioray.errors import UsageError

if TYPE_CHECKING:
    from angioray.training.samples import Sample

_log = logging.getLogger(__name__)


def without_drafts(samples: Sequence["Sample"]) -> list["Sample"]:
    checked = [sample for sample in samples if not is_draft(sample.labels)]
    if samples and not checked:
        raise UsageError(
            "No suggested field is checked yet. In QuPath, correct a field's outlines, change its "
            "frame's class from Unsure to Labelled, and export all objects over its file, such as "
            f"{samples[0].labels}."
        )
    if drafts := len(samples) - len(checked):
        message = "%d of %d images are left out: their frame's class is still Unsure."
        _log.warning(message, drafts, len(samples))
    return checked
