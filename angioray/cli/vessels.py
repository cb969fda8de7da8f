"""The command for whole slides."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import angioray
from angioray.cli import tables
from angioray.cli.options import Address, Cpus, Images, Mpp, Out, Precision
from angioray.cli.status import status

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = {
    "slide": ("slide_id", ""),
    "status": ("status", ""),
    "region": ("region", ""),
    "area mm²": ("analyzed_area_mm2", ",.2f"),
    "vessels": ("vessel_count", ",.0f"),
    "MVD /mm²": ("mvd_per_mm2", ".1f"),
    "hot spot": ("hotspot_mvd_per_mm2", ".1f"),
    "area fraction": ("vessel_area_fraction", ".2%"),
    "tumor cells": ("perivascular_tumor_fraction", ".1%"),
    "flags": ("quality_flags", ""),
}


def _tumor(help: str, *names: str) -> Any:
    return Option(*names, help=help, rich_help_panel="Tumor and cells")


def _defined(help: str, *names: str) -> Any:
    return Option(*names, help=help, rich_help_panel="Definitions")


def vessels(
    slides: Images,
    model: Annotated[str, Option(help="From `train vessels`, or dab for CD31 and CD34 stains.")],
    out: Out,
    mpp: Mpp = None,
    precision: Precision = None,
    gdc_root: Annotated[
        str | None, Option(help="The folder, bucket or base URL with a GDC manifest's files.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="List what would run, with a rough time. Write nothing.")
    ] = False,
    regions: Annotated[str | None, _tumor("A folder of tumor outlines, a file per slide.")] = None,
    region_class: Annotated[str | None, _tumor("The class of the outlines to measure in.")] = None,
    tumor_model: Annotated[str | None, _tumor("Finds the tumor where no one drew it.")] = None,
    tumor_gap_um: Annotated[
        float | None,
        _tumor("Join nests over this many µm: 200 for a model, 0 for outlines.", "--tumor-gap"),
    ] = None,
    cell_model: Annotated[str | None, _tumor("breast-cells, or one from `train cells`.")] = None,
    perivascular_um: Annotated[
        float, _tumor("How near a vessel a cell counts, in µm.", "--perivascular")
    ] = 50.0,
    min_area_um2: Annotated[float, _defined("The smallest vessel, in µm².", "--min-area")] = 20.0,
    max_diameter_um: Annotated[
        float, _defined("The widest microvessel, in µm.", "--max-diameter")
    ] = 100.0,
    max_lumen_um: Annotated[
        float, _defined("The widest hole that is filled whatever it holds, in µm.", "--max-lumen")
    ] = 100.0,
    hotspot_area_mm2: Annotated[
        float, _defined("Area of a hot-spot field, in mm².", "--hotspot-area")
    ] = 0.74,
    field_um: Annotated[float, _defined("Side of a random field, in µm.", "--field-size")] = 800.0,
    fields_per_region: Annotated[int, _defined("Random fields in each region.", "--fields")] = 3,
    seed: Annotated[int, _defined("Places the random fields.")] = 0,
    block_size: Annotated[
        int | None,
        Option(
            help="A block's side in pixels. Smaller takes less memory.", rich_help_panel="Hardware"
        ),
    ] = None,
    cpus: Cpus = None,
    address: Address = None,
) -> None:
    """Find and measure the microvessels of whole slides."""
    arguments = dict(locals())
    with status() as progress:
        rows = angioray.vessels(**arguments, progress=progress)
    if dry_run:
        _print_preview(rows)
    else:
        tables.finish_run(rows, _COLUMNS, out)


def _print_preview(rows: "pd.DataFrame") -> None:
    columns = {"slide": ("slide_id", ""), "status": ("status", ""), "MB": ("mb", ",.1f")}
    if rows["reason"].notna().any():
        columns["reason"] = ("reason", "")
    tables.print_table(rows.assign(mb=rows["size_bytes"] / 1e6), columns)
    counts = ", ".join(
        f"{len(group)} {name} ({group['size_bytes'].sum() / 1e9:,.1f} GB)"
        for name, group in rows.groupby("status")
    )
    tables.print_line(f"Slides: {counts}. Patients: {rows['patient_id'].nunique()}.")
    tables.print_line(rows.attrs["estimate"])
