"""Results as text. Names from users are never read as markup."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

if TYPE_CHECKING:
    import pandas as pd

    from angioray.api.train import TrainedModel

_MOST_ROWS = 40


def print_error(message: str) -> None:
    lines = "\n".join(map(_plain, message.splitlines()))
    _console(stderr=True).print(f"Error: {lines}", style="red", soft_wrap=True)


def print_info(images: Sequence[Mapping[str, Any]]) -> None:
    for image in images:
        mpp, mpp_y = image["mpp"], image["mpp_y"]
        pixel = "none recorded: pass --mpp when you measure"
        if mpp:
            sides = dict.fromkeys(f"{side:.5g}" for side in (mpp, mpp_y))
            pixel = f"{' × '.join(sides)} µm ({image['mpp_source']})"
        print_line(image["path"] + (f", scene {image['scene']}" if image["scene"] else ""))
        print_pairs(
            {
                "format": image["format"],
                "size": f"{image['width']} × {image['height']} px",
                "pixel size": pixel,
                "channels": f"{', '.join(image['channels'])} ({image['dtype']})",
                "levels": ", ".join(f"{level['downsample']:.4g}×" for level in image["levels"]),
            },
            indent="  ",
        )


def print_trained(trained: TrainedModel) -> None:
    validation, int8 = trained.card.validation, trained.card.int8
    verdict = "passed" if int8.get("passed") else "failed, so CPUs will use float32"
    if int8:
        verdict += f" (Dice {int8['dice_int8']:.3f}, area {int8['area_change']:+.1%})"
    print_pairs(
        {
            "model": trained.path,
            "model_id": trained.model_id,
            "validation": f"Dice {validation['dice']:.3f}, mean IoU {validation['mean_iou']:.3f}, "
            f"on {trained.card.training['validation_images']} images",
            "kept": f"step {validation['step']}, threshold {validation['threshold']:.2f}",
            "int8 check": verdict,
            "loss plot": trained.loss_plot,
        }
    )


def print_figures(figures: Mapping[str, Any]) -> None:
    print_pairs({k: _cell(v, ".3f" if isinstance(v, float) else "") for k, v in figures.items()})


def print_slides(rows: pd.DataFrame, out: str) -> None:
    columns = {
        "slide": ("slide_id", ""),
        "status": ("status", ""),
        "area mm²": ("analyzed_area_mm2", ",.2f"),
        "vessels": ("vessel_count", ",.0f"),
        "MVD /mm²": ("mvd_per_mm2", ".1f"),
        "area fraction": ("vessel_area_fraction", ".2%"),
    }
    print_table(rows.head(_MOST_ROWS), columns)
    if len(rows) > _MOST_ROWS:
        print_line(f"... and {len(rows) - _MOST_ROWS} more")
    done = int((rows["status"] == "ok").sum())
    print_line(f"{done} ok, {len(rows) - done} failed. Tables and overlays are in {out}")


def print_demo(rows: pd.DataFrame, out: str) -> None:
    columns = {
        "slide": ("slide_id", ""),
        "µm/px": ("mpp", ".4g"),
        "vessels found": ("vessel_count", ".0f"),
        "true": ("true_vessel_count", ".0f"),
        "area found": ("vessel_area_fraction", ".2%"),
        "true area": ("true_vessel_area_fraction", ".2%"),
    }
    print_table(rows, columns)
    print_line("These slides are generated, and the demo's model is of no use on real tissue.")
    print_line(f"Tables and overlays are in {out.rstrip('/')}/results")


def print_table(rows: pd.DataFrame, columns: Mapping[str, tuple[str, str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title, (_, style) in columns.items():
        table.add_column(title, justify="right" if style else "left", overflow="fold")
    row: Any
    for row in rows.to_dict("records"):
        table.add_row(*(_cell(row[name], style) for name, style in columns.values()))
    _console().print(table)


def print_pairs(pairs: Mapping[str, str], indent: str = "") -> None:
    width = max(map(len, pairs))
    for name, value in pairs.items():
        print_line(f"{indent}{name:{width}}  {value}")


def print_line(text: str) -> None:
    _console().print(_plain(text), soft_wrap=True)


def _cell(value: Any, style: str) -> str:
    missing = value is None or (isinstance(value, float) and math.isnan(value))
    return "-" if missing else _plain(format(value, style))


def _plain(text: str) -> str:
    """Keep control characters in a file's name from acting on the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", text)


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # A row stays on one line in a file.
    return console
