"""Results as text. Names from users are never read as markup."""

from __future__ import annotations

import math
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from angioray.sources.redaction import redact

if TYPE_CHECKING:
    import pandas as pd

    from angioray.api.demo import Demo
    from angioray.api.train import TrainedModel

_MOST_ROWS = 40


def print_error(message: str) -> None:
    lines = "\n".join(map(_plain, message.splitlines()))
    _console(stderr=True).print(f"Error: {lines}", style="red", soft_wrap=True)


def print_info(images: Sequence[Mapping[str, Any]]) -> None:
    scenes = Counter(image["path"] for image in images)
    for image in images:
        mpp, mpp_y = image["mpp"], image["mpp_y"]
        pixel = "none recorded: pass --mpp when you measure"
        if mpp:
            sides = dict.fromkeys(f"{side:.5g}" for side in (mpp, mpp_y))
            pixel = f"{' × '.join(sides)} µm ({image['mpp_source']})"
        print_line(
            image["path"] + (f", scene {image['scene']}" if scenes[image["path"]] > 1 else "")
        )
        print_pairs(
            {
                "format": image["format"],
                "size": f"{image['width']} × {image['height']} px",
                "pixel size": pixel,
                "channels": f"{', '.join(image['channels'])} ({image['dtype']})",
                "levels": ", ".join(f"{level['downsample']:.4g}×" for level in image["levels"]),
                **{
                    k: str(image[k])
                    for k in ("name", "planes", "times", "instrument")
                    if image[k] not in (None, "", 1)
                },
            },
            indent="  ",
        )


def print_trained(trained: TrainedModel) -> None:
    validation, int8 = trained.card.validation, trained.card.int8
    shown = ["dice", "mean_iou", "average_precision", "f1", "mean_class_f1"]
    scores = ", ".join(f"{k} {validation[k]:.3f}" for k in shown if validation.get(k) is not None)
    verdict = "passed" if int8.get("passed") else "failed, so CPUs will use float32"
    if int8:
        verdict += f" ({int8['measure']} {int8['int8']:.3f}, amount {int8['amount_change']:+.1%})"
    print_pairs(
        {
            "model": trained.path,
            "model_id": trained.model_id,
            "validation": f"{scores}, on {trained.card.training['validation_images']} images",
            "kept": f"step {validation['step']}, threshold {validation['threshold']:.2f}",
            "int8 check": verdict,
            "loss plot": trained.loss_plot,
        }
    )
    if figures := dict(trained.card.cross_validation):
        folds, groups, intervals = map(figures.pop, ("folds", "groups", "intervals"))
        print_line("")
        print_line(f"Cross-validation: {folds} folds, with 95% intervals over {groups} groups")
        ranges = {
            k: "{:.3f}  ({:.3f} to {:.3f})".format(figures[k], *v) for k, v in intervals.items()
        }
        print_figures(figures | ranges)


def print_figures(figures: Mapping[str, Any]) -> None:
    flat = {}
    for name, value in figures.items():
        flat.update(
            {f"{name} {k}": v for k, v in value.items()}
            if isinstance(value, dict)
            else {name: value}
        )
    print_pairs({k: _cell(v, ".3f" if isinstance(v, float) else "") for k, v in flat.items()})


def finish_run(rows: pd.DataFrame, columns: Mapping[str, tuple[str, str]], out: str) -> None:
    """Print the measures that were taken and the failures, and exit. The first column is the id."""
    taken = {title: column for title, column in columns.items() if rows[column[0]].notna().any()}
    print_table(rows.head(_MOST_ROWS), taken)
    if len(rows) > _MOST_ROWS:
        print_line(f"... and {len(rows) - _MOST_ROWS} more")
    counts = ", ".join(f"{count} {name}" for name, count in rows["status"].value_counts().items())
    print_line(f"{counts}. The results are in {out}")
    failed = rows[rows["status"] == "failed"]
    exit_with([f"{row[0]}: {row.error}" for row in failed.itertuples(index=False)])


def exit_with(errors: Sequence[str | None]) -> None:
    for error in filter(None, errors):
        print_error(error)
    sys.exit(1 if any(errors) else 0)


def print_demo(demo: Demo, out: str) -> None:
    columns = {
        "slide": ("slide_id", ""),
        "µm/px": ("mpp", ".4g"),
        "vessels found": ("vessel_count", ".0f"),
        "true": ("true_vessel_count", ".0f"),
        "area found": ("vessel_area_fraction", ".2%"),
        "true area": ("true_vessel_area_fraction", ".2%"),
    }
    print_table(demo.slides.head(6), columns)
    fit = demo.cox.set_index("term").loc["vessel_area_fraction"]
    print_line(
        f"Over all {len(demo.slides)} patients, the hazard ratio per SD of vessel area is "
        f"{fit['hazard_ratio']:.2f} (95% CI {fit['lower']:.2f} to {fit['upper']:.2f}). "
        f"{demo.planted_hazard_ratio:.2f} was planted."
    )
    print_line("")
    columns = {
        "flat mount": ("image_id", ""),
        "group": ("group", ""),
        "tips found": ("tip_count", ".0f"),
        "true": ("true_tip_count", ".0f"),
        "avascular": ("avascular_fraction", ".1%"),
    }
    print_table(demo.flatmounts, columns)
    print_line("")
    print_line("All of this is generated, and the demo's models are of no use on real tissue.")
    print_line(f"Tables, overlays and plots are in {out}")
    print_line(f"The report of the flat mounts is {demo.flatmount_report}")
    print_line(f"The report of the slides is {demo.report}")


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
    """Keep control characters from acting on the terminal, and credentials out of logs."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "?", redact(text))


def _console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1000  # A row stays on one line in a file.
    return console
