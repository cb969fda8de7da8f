"""The command that picks fields to label."""

from typing import Annotated

from typer import Option

import angioray
from angioray.cli import tables
from angioray.cli.options import Address, Cpus, Images, Mpp
from angioray.cli.status import status

_COLUMNS = {
    "image": ("image", ""),
    "patient": ("patient_id", ""),
    "unsure area": ("unsure_fraction", ".1%"),
    "outlines": ("outline_count", ".0f"),
}


def suggest(
    slides: Images,
    out: Annotated[str, Option(help="The training folder. A rerun adds a round to it.")],
    model: Annotated[
        str | None, Option(help="A vessel model, or dab. Without one, fields differ in looks.")
    ] = None,
    count: Annotated[int, Option(help="How many fields to add.")] = 20,
    field_um: Annotated[float, Option(help="The side of a field, in µm.")] = 400.0,
    regions: Annotated[
        str | None, Option(help="A folder of tumor outlines to pick in, a file per slide.")
    ] = None,
    mpp: Mpp = None,
    seed: Annotated[int, Option(help="Places the fields that are looked at.")] = 0,
    cpus: Cpus = None,
    address: Address = None,
) -> None:
    """Pick the fields most worth labelling, and write them for QuPath."""
    arguments = dict(locals())
    with status() as progress:
        rows = angioray.suggest(**arguments, progress=progress)
    fields, failed = (rows[rows["status"] == name] for name in ("ok", "failed"))
    if len(fields):
        tables.print_table(fields, {k: v for k, v in _COLUMNS.items() if fields[v[0]].count()})
        tables.print_line(
            f"Round {fields['round'].iloc[0]} is in {out}. In QuPath, open each image and drop its "
            "file from labels/ on it. Outline every vessel, change the frame's class from Unsure "
            "to Labelled, and export all objects over that file. Then run: "
            f"angioray train vessels {out} --out MODEL"
        )
    tables.exit_with([f"{row.slide_id}: {row.error}" for row in failed.itertuples()])
