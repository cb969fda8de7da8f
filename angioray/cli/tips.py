"""The command for retina flat mounts."""

from typing import Annotated

from typer import Option

import angioray
from angioray.cli import tables
from angioray.cli.options import (
    Address,
    Channel,
    Cpus,
    Images,
    Mpp,
    Out,
    PeripheralFilter,
    Precision,
)
from angioray.cli.status import status

_COLUMNS = {
    "image": ("image_id", ""),
    "status": ("status", ""),
    "retina mm²": ("retina_area_mm2", ".2f"),
    "tips": ("tip_count", ".0f"),
    "avascular": ("avascular_fraction", ".1%"),
    "tufts": ("tuft_fraction", ".1%"),
    "tips /mm border": ("tips_per_border_mm", ".1f"),
}


def tips(
    images: Images,
    out: Out,
    model: Annotated[str | None, Option(help="A model from `train tips`.")] = None,
    avascular_model: Annotated[str | None, Option(help="From `train avascular`.")] = None,
    tuft_model: Annotated[str | None, Option(help="From `train tufts`.")] = None,
    outlines: Annotated[
        str | None,
        Option(help="A folder of Fiji or QuPath outlines named avascular, tufts or retina."),
    ] = None,
    avascular_outlines: Annotated[
        str | None, Option(help="A folder of outlines of avascular areas, a file per image.")
    ] = None,
    tuft_outlines: Annotated[str | None, Option(help="The same for tufts.")] = None,
    mpp: Mpp = None,
    channel: Channel = None,
    threshold: Annotated[
        float | None, Option(help="The least confidence of a tip. By default the model's.")
    ] = None,
    peripheral_filter: PeripheralFilter = True,
    precision: Precision = None,
    cpus: Cpus = None,
    address: Address = None,
) -> None:
    """Count tip cells in retina flat mounts, and measure avascular area and tufts."""
    arguments = dict(locals())
    with status() as progress:
        rows = angioray.tips(**arguments, progress=progress)
    tables.finish_run(rows, _COLUMNS, out)
