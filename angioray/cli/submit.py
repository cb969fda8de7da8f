"""The `submit` command."""

import sys
from typing import Annotated

from typer import Argument, Option

import angioray
from angioray.cli.status import status


def submit(
    command: Annotated[
        list[str], Argument(help="After --, any other command. Its paths are the cluster's.")
    ],
    address: Annotated[
        str,
        Option(
            help="Ray's dashboard, as http://127.0.0.1:8265.",
            envvar="RAY_API_SERVER_ADDRESS",
        ),
    ],
) -> None:
    """Run a command as a job on a Ray cluster, and follow its log. Ctrl-C leaves it running."""
    with status():
        code = angioray.submit(command, address=address)
    sys.exit(code)
