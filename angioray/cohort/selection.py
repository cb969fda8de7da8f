"""Which slides enter a survival analysis, and a record of why the others do not."""

from collections import Counter
from collections.abc import Collection

import pandas as pd

from angioray.cohort.clinical.reading import Clinical, patient_key
from angioray.cohort.matching import some
from angioray.errors import UsageError
from angioray.sources import names, storage, tcga


class Selection:
    """Slides, narrowed step by step. A patient is lost with their last slide."""

    def __init__(self, slides: pd.DataFrame) -> None:
        slides = slides.sort_values("slide_id", ignore_index=True)
        given = slides["patient_id"].fillna(slides["slide_id"])
        keys = given.map(patient_key)
        spelled = given.groupby(keys).transform("first")
        self.slides = self._all = slides.assign(patient_id=spelled, patient_key=keys)
        self._reasons = pd.Series(None, slides.index, dtype=object)
        self._steps = [("in the results", 0, 0, len(slides), keys.nunique())]

    def drop(self, unwanted: pd.Series, reason: str, remedy: str = "") -> None:
        """Exclude the slides where `unwanted` is true. It is an error to exclude the last."""
        if not unwanted.any():
            return
        gone, self.slides = self.slides[unwanted], self.slides[~unwanted]
        if self.slides.empty:
            raise UsageError(
                f"No patients are left. The last {len(gone)} slides, of "
                f"{some(gone['patient_id'].unique().tolist())}, were excluded: {reason}. "
                f"{remedy}".strip()
            )
        self._reasons[gone.index] = reason
        left = self.slides["patient_key"].nunique()
        self._steps.append((reason, len(gone), self._steps[-1][-1] - left, len(self.slides), left))

    def per_slide(self, by_patient_key: pd.Series) -> pd.Series:
        return by_patient_key.reindex(self.slides["patient_key"]).set_axis(self.slides.index)

    def steps(self) -> pd.DataFrame:
        columns = ["step", "slides_excluded", "patients_excluded", "slides_left", "patients_left"]
        return pd.DataFrame(self._steps, columns=columns)

    def excluded(self) -> pd.DataFrame:
        rows = self._all[["slide_id", "patient_id"]].assign(reason=self._reasons)
        return rows.dropna(subset="reason").reset_index(drop=True)


def select_slides(slides: pd.DataFrame, listed: Collection[str], all_samples: bool) -> Selection:
    """Keep the measured slides that are not `listed`; of TCGA's, the diagnostic primary tumors."""
    chosen = Selection(slides)
    unwanted = _listed_ids(listed, set(slides["slide_id"]))
    for status in ("failed", "skipped"):
        chosen.drop(chosen.slides["status"] == status, status, "See `error` in the slides table.")
    chosen.drop(chosen.slides["slide_id"].isin(unwanted), "listed in --exclude")
    if not all_samples:
        by_id = {i: _barcode(i, path) for i, path in slides[["slide_id", "path"]].to_numpy()}
        other = {i for i, code in by_id.items() if code and code.sample_type not in (None, 1)}
        frozen = {i for i, code in by_id.items() if code and code.is_diagnostic is False}
        remedy = "Pass --all-samples to keep them."
        chosen.drop(chosen.slides["slide_id"].isin(other), "not a primary tumor", remedy)
        chosen.drop(chosen.slides["slide_id"].isin(frozen), "not a diagnostic section", remedy)
    chosen.drop(~(chosen.slides["analyzed_area_mm2"] > 0), "no analyzed area")
    return chosen


def require_outcomes(chosen: Selection, clinical: Clinical) -> None:
    outcomes = clinical.outcomes
    chosen.drop(
        ~chosen.slides["patient_key"].isin(outcomes.index),
        "no clinical row",
        f"No patient matches the clinical files, which have {some(outcomes.index.tolist())}. "
        "Check --patient, or give the slides a patient_id in a manifest.",
    )
    remedy = "Check --endpoint, or name the columns with --time and --event."
    chosen.drop(chosen.per_slide(outcomes["time"]).isna(), "no time", remedy)
    chosen.drop(chosen.per_slide(outcomes["event"]).isna(), "no event status", remedy)
    chosen.drop(chosen.per_slide(outcomes["time"]) <= 0, "time of 0 or less", remedy)


def check_one_region(slides: pd.DataFrame) -> None:
    kinds = {kind: ids.tolist() for kind, ids in slides.groupby("region")["slide_id"]}
    if len(kinds) > 1:
        raise UsageError(
            "The slides differ in `region`, so their measures cannot be compared: "
            + "; ".join(f"{kind} in {some(ids)}" for kind, ids in kinds.items())
            + ". Measure all over one kind of region, or list one kind in --exclude."
        )


def _listed_ids(listed: Collection[str], known: set[str]) -> set[str]:
    def loose(name: str) -> str:
        return name.casefold().replace(".", "-")  # As R writes barcodes.

    counts = Counter(map(loose, known))
    spelled = {loose(name): name for name in known if counts[loose(name)] == 1}
    spelled |= {name: name for name in known}

    def find(name: str) -> str:
        forms = name, names.stem(name), loose(name), loose(names.stem(name))
        return next((spelled[form] for form in forms if form in spelled), name)

    ids = set(map(find, listed))
    if unknown := sorted(ids - known):
        raise UsageError(
            f"--exclude lists {some(unknown)}, and the results have no such slide_id. "
            "Correct or remove those lines."
        )
    return ids


def _barcode(slide_id: str, path: str | None) -> tcga.Barcode | None:
    """A manifest may have shortened the id; the file's name then says more."""
    own = tcga.parse(slide_id)
    if own and own.is_diagnostic is not None:
        return own
    return tcga.parse(storage.name(path or "")) or own
