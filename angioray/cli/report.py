"""The `report` command."""

from typing import Annotated

from typer import Argument, Option

import angioray
from angioray.cli.status import status
from angioray.cli.tables import print_line


def report(
    results: Annotated[str, Argument(help="The results folder of angioray vessels or tips.")],
    survival: Annotated[
        str | None, Option(help="The --out of angioray survival. By default any inside RESULTS.")
    ] = None,
    comparison: Annotated[
        str | None, Option(help="The --out of angioray compare. By default any inside RESULTS.")
    ] = None,
    groups: Annotated[
        str | None, Option(help="A sheet of image_id, group and mouse, to compare flat mounts by.")
    ] = None,
) -> None:
    """Write one HTML file that shows the results, and its figures."""
    with status() as progress:
        path = angioray.report(
            results, survival=survival, comparison=comparison, groups=groups, progress=progress
        )
    print_line(f"The report is {path}")
