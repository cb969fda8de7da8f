"""The command that writes results for other tools."""

from typing import Annotated

from typer import Argument, Option

import angioray
from angioray.cli import tables
from angioray.cli.status import status


def export(
    results: Annotated[str, Argument(help="A results folder.")],
    to: Annotated[str, Option(help="qupath, ome-zarr or imagej.")],
    out: Annotated[str, Option(help="The folder to write a file for each image in.")],
    images: Annotated[
        str | None, Option(help="The folder that the source images have moved to.")
    ] = None,
    detections: Annotated[
        bool,
        Option("--detections", help="For QuPath: quick with very many vessels, but not editable."),
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Also replace files that were changed since their export.")
    ] = False,
) -> None:
    """Write vessels, regions, hot spots, cells and tips for QuPath, napari or ImageJ."""
    arguments = dict(locals())
    with status() as progress:
        rows = angioray.export(**arguments, progress=progress)
    for row in rows[rows["note"].notna()].itertuples():
        tables.print_line(f"{row.image_id}: {row.note}")
    tables.print_line(f"Exported {(rows['status'] == 'ok').sum()} of {len(rows)} images to {out}")
    failed = rows[rows["status"] == "failed"]
    tables.exit_with([f"{row.image_id}: {row.error}" for row in failed.itertuples()])
