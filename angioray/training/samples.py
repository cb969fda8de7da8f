"""Training data: list the images and labels of a folder."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from angioray.annotations.matching import image_names
from angioray.errors import UsageError
from angioray.sources import names, storage, tables, tcga
from angioray.sources.folders import entries, identity, is_folder, walk
from angioray.sources.inputs import check_mpp, listing_errors
from angioray.sources.storage import PathLike
from angioray.training.drafts import without_drafts
from angioray.training.public.entries import Entry
from angioray.training.public.sets import find_entries

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "val", "valid", "validate", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "holdout"], "test"),
}
_REVIEWED = {
    **dict.fromkeys(["true", "yes", "y", "t", "1", "1.0"], True),
    **dict.fromkeys(["false", "no", "n", "f", "0", "0.0"], False),
}


@dataclass(frozen=True)
class Sample:
    """The paths of an image and its labels. `split` is train, validation, test or None."""

    name: str
    image: str
    labels: str
    group: str | None = None
    split: str | None = None
    mpp: float | None = None
    scene: int | None = None
    channel: str | None = None
    sparse: bool = False
    """Whether only some of the objects are labelled. It serves to train, and never to score."""
    public: Entry | None = None


def list_samples(
    folders: Sequence[PathLike], *, mpp: float | None = None, channel: str | None = None
) -> list[Sample]:
    """Return each folder's samples: the rows of its samples.csv, its images, or public sets."""
    check_mpp(mpp, "--mpp")
    samples: list[Sample] = []
    for url in {identity(url): url for url in map(storage.absolute, folders)}.values():
        with listing_errors(url):
            samples += _list_folder(url, mpp)
    if not samples:
        raise UsageError("There is no training data. Name a folder with images/ and labels/.")
    samples = without_drafts(samples)
    counts = Counter(sample.name for sample in samples)
    return [
        replace(s, name=s.image if counts[s.name] > 1 else s.name, channel=channel) for s in samples
    ]


class _Shelf:
    """The files under images/ or labels/, by their path within it, less extension and case."""

    def __init__(self, root: str, name: str) -> None:
        named = (url for url in entries(root)[1] if storage.name(url).lower() == name)
        self.root, self.folder = root, next(named, storage.join(root, name))
        self.files: dict[str, list[str]] = defaultdict(list)
        self._aliases: dict[str, list[str]] = defaultdict(list)
        for file in walk(self.folder) if is_folder(self.folder) else []:
            if names.is_image(file) if name == "images" else not _is_note(file):
                self.files[self.key(file)].append(file)
                for alias in image_names(file) if name == "labels" else ():
                    self._aliases[posixpath.join(posixpath.dirname(self.key(file)), alias)].append(
                        file
                    )

    def key(self, url: str) -> str:
        inside = url.startswith(self.folder + "/")
        subfolder = posixpath.dirname(url[len(self.folder) + 1 :]) if inside else ""
        return posixpath.join(subfolder, names.stem(url)).casefold()

    def find(self, key: str, full_name: str = "") -> str | None:
        """Return the file of that name, or one named for it as labelling tools do."""
        found = self.files.get(key) or self._aliases.get(key) or self._aliases.get(full_name, [])
        if len(found) > 1:
            raise UsageError(
                f"{found[0]} and {found[1]} have the same name. "
                "Remove or rename one, or pair images and labels in samples.csv."
            )
        return found[0] if found else None

    def resolve(self, row: tables.Row, column: str) -> str:
        """Return the file in a cell: a path from the sheet or from this folder, or a bare name."""
        if not (cell := row.text(column)):
            raise UsageError(f"{row.where}: the {column} is empty. Fill it in, or delete the row.")
        urls = [names.resolve(cell, base) for base in (self.root, self.folder)]
        found = next((url for url in urls if storage.exists(url)), None)
        if found := found or self.find(cell.casefold()):
            return found
        raise UsageError(
            f"{row.where}: the {column} file {cell!r} does not exist. "
            f"Give its path from {self.root}, or delete the row."
        )


def _list_folder(url: str, mpp: float | None) -> list[Sample]:
    if names.has_suffix(url, *tables.SUFFIXES):
        url, sheets = posixpath.dirname(url), [url]
    elif is_folder(url):
        sheet_names = ["samples.csv", "samples.tsv", "samples.xlsx"]
        sheets = [file for file in entries(url)[0] if storage.name(file).lower() in sheet_names]
    else:
        raise UsageError(f"{url} is not a folder. Name a folder with images/ and labels/.")
    if len(sheets) > 1:
        raise UsageError(f"Both {sheets[0]} and {sheets[1]} exist. Name the one to use.")
    images, labels = _Shelf(url, "images"), _Shelf(url, "labels")
    if not (sheets or labels.files) and (public := find_entries(url)):
        return [
            replace(_sample(e.image, e.labels, e.mpp, e.group), sparse=e.sparse, public=e)
            for e in public
        ]
    samples = _read_sheet(sheets[0], images, labels, mpp) if sheets else _pair(images, labels, mpp)
    if not samples:
        raise UsageError(
            f"{url} has no samples. Put images in images/ and masks of the same names in "
            "labels/, list them in samples.csv, or name an unpacked BCSS, PUMA or HuBMAP download."
        )
    return samples


def _pair(images: _Shelf, labels: _Shelf, mpp: float | None) -> list[Sample]:
    found = [image for key in sorted(images.files) if (image := images.find(key))]
    samples = [_sample(image, _labels_of(image, images, labels), mpp) for image in found]
    used = {sample.labels for sample in samples}
    if orphans := sorted(key for key, files in labels.files.items() if used.isdisjoint(files)):
        raise UsageError(
            f"{labels.files[orphans[0]][0]} has no image. "
            f"Add one of the same name to {images.folder}, or remove the labels."
        )
    return samples


def _read_sheet(url: str, images: _Shelf, labels: _Shelf, mpp: float | None) -> list[Sample]:
    samples: dict[tuple[str, int | None], Sample] = {}
    optional = ["labels", "group", "split", "mpp", "scene", "reviewed"]
    for row in tables.read_table(url, "image", optional):
        image = images.resolve(row, "image")
        sample = _sample(
            image,
            labels.resolve(row, "labels")
            if row.optional("labels")
            else _labels_of(image, images, labels),
            check_mpp(row.number("mpp"), row.where) or mpp,
            tcga.patient(row.text("group")) or row.text("group"),
            _split(row),
        )
        sample = replace(sample, sparse=not _is_reviewed(row))
        if (scene := row.whole_number("scene")) is not None:
            sample = replace(sample, name=f"{sample.name}-scene{scene}", scene=scene)
        if samples.setdefault((image, sample.scene), sample) != sample:
            raise UsageError(f"{row.where}: {image} is listed again, differently. Keep one row.")
    return list(samples.values())


def _sample(
    image: str, labels: str, mpp: float | None, group: str = "", split: str | None = None
) -> Sample:
    name = names.stem(image)
    return Sample(name, image, labels, group or tcga.patient(name), split, mpp)


def _labels_of(image: str, images: _Shelf, labels: _Shelf) -> str:
    key = images.key(image)
    if found := labels.find(
        key, posixpath.join(posixpath.dirname(key), storage.name(image).casefold())
    ):
        return found
    if names.has_suffix(image, ".czi"):  # ZEN saves markers inside the image.
        return image
    raise UsageError(
        f"{image} has no labels. Add a file of the same name to {labels.folder} "
        "(a black mask or an empty table, if there is nothing to mark), or remove the image."
    )


def _split(row: tables.Row) -> str | None:
    if (text := row.optional("split")) is None:
        return None
    if split := _SPLITS.get(re.sub(r"[\s_-]|set$", "", text.lower())):
        return split
    raise UsageError(
        f"{row.where}: {text!r} is not a split. Write train, validation or test, or leave it empty."
    )


def _is_reviewed(row: tables.Row) -> bool:
    text = row.optional("reviewed") or "true"
    if text.lower() not in _REVIEWED:
        raise UsageError(
            f"{row.where}: reviewed is {text!r}. Write true, or false if labels may be missing."
        )
    return _REVIEWED[text.lower()]


def _is_note(url: str) -> bool:
    return not names.is_image(url) and names.stem(url).lower() in ("readme", "license", "notes")
