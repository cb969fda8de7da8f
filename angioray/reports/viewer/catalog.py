"""The images that a results folder names, of which the last few stay open."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np
import simplejpeg

from angioray.errors import AngiorayError, InputError, UsageError
from angioray.histology.density import SQUARE_UM
from angioray.reports.viewer.layers import Layers, read_layers
from angioray.reports.viewer.pictures import TILE_PX, FlatMountPicture, SlidePicture, tile_box
from angioray.results.reading import present_tables, read_results
from angioray.results.schemas import PARTS
from angioray.sources.redaction import redact

_MOST_OPEN = 2
_LISTED = ("status", "mvd_per_mm2", "tip_count", "quality_flags")


@dataclass(frozen=True)
class _Opened:
    layers: Layers
    picture: SlidePicture | FlatMountPicture | None
    problem: str | None

    def close(self) -> None:
        if self.picture:
            self.picture.close()


class Catalog:
    """Images are asked for by their place in the list, so that no request can name a file."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._rows = [
            {**row, "table": table, "name": next(iter(row.values()))}
            for table in present_tables(url)
            if table in PARTS
            for row in read_results(url, table).to_pylist()
        ]
        if not self._rows:
            raise UsageError(
                f"{url} lists no images. Name the folder that was --out of `angioray vessels` "
                "or `angioray tips`."
            )
        self._rows.sort(key=lambda row: row["name"].casefold())
        self._open: dict[int, _Opened] = {}
        self._lock = threading.Lock()
        self._opening = [threading.Lock() for _ in self._rows]

    def listing(self) -> list[dict[str, Any]]:
        return [{key: row.get(key) for key in ("name", *_LISTED)} for row in self._rows]

    def details(self, index: int) -> dict[str, Any]:
        row = self._rows[index]
        shown = {key: value for key, value in row.items() if key not in ("path", "outlines")}
        if row["status"] != "ok":
            return {"row": shown, "problem": f"Not measured ({row['status']}). {row['error']}"}
        try:
            opened = self._opened(index, retry=True)
        except AngiorayError as error:
            return {"row": shown, "problem": redact(str(error))}
        return {
            "row": shown,
            "problem": opened.problem,
            "has_picture": opened.picture is not None,
            "tile_px": TILE_PX,
            "square_um": SQUARE_UM,
            "hotspots": opened.layers.hotspots,
            "density": opened.layers.density,
        }

    def layers(self, index: int) -> Layers:
        return self._opened(index).layers

    def tile(self, index: int, halvings: int, column: int, row: int) -> bytes:
        """Return a JPEG. Where the image cannot be opened it is blank, to draw the layers on."""
        picture, about = self._opened(index).picture, self._rows[index]
        box = tile_box(about["width_px"], about["height_px"], halvings, column, row)
        if picture:
            pixels = picture.read(box, halvings)
        else:
            pixels = np.full((box.height, box.width, 3), 110, np.uint8)
        return simplejpeg.encode_jpeg(pixels, quality=88)

    def close(self) -> None:
        with self._lock:
            while self._open:
                self._open.popitem()[1].close()

    def _opened(self, index: int, *, retry: bool = False) -> _Opened:
        with self._opening[index]:
            opened = self._open.get(index)
            if opened is None or (retry and opened.problem):
                opened = self._read(self._rows[index])
            with self._lock:
                self._open.pop(index, None)
                self._open[index] = opened
                if len(self._open) > _MOST_OPEN:
                    self._open.pop(next(iter(self._open))).close()
            return opened

    def _read(self, row: dict[str, Any]) -> _Opened:
        if row["status"] != "ok":
            raise LookupError("not measured")
        layers = read_layers(self._url, row["table"], row["name"])
        try:
            picture = SlidePicture(row) if row["table"] == "slides" else FlatMountPicture(row)
        except (InputError, UsageError) as error:
            problem = f"The image cannot be shown, only its layers. {redact(str(error))}"
            return _Opened(layers, None, problem)
        return _Opened(layers, picture, None)
