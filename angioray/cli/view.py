"""The `view` command."""

from contextlib import suppress
from typing import Annotated

from typer import Argument, Option, echo


def view(
    results: Annotated[str, Argument(help="A results folder.")],
    port: Annotated[int, Option(help="The port on 127.0.0.1.", show_default="any free one")] = 0,
    no_open: Annotated[bool, Option("--no-open", help="Only print the address.")] = False,
) -> None:
    """Look at the images and what was found in them, in a browser."""
    from angioray.api.view import view as start

    with start(results, port=port) as viewer, suppress(KeyboardInterrupt):
        echo(f"{viewer.url}\nPress Ctrl+C to stop the viewer.")
        if not no_open:
            viewer.open_browser()
        viewer.wait()
