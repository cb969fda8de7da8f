"""Options that several commands take."""

from typing import Annotated

from typer import Argument, Option

Images = Annotated[list[str], Argument(help="Files, folders, globs or a manifest.")]
Out = Annotated[str, Option(help="The results folder. A rerun does only what is missing.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Mpp = Annotated[
    float | None,
    Option(help="µm per pixel of every image that has no mpp in a sheet. Overrides the files."),
]
Channel = Annotated[
    str | None, Option(help="The vessel channel of flat mounts: a name, or a number from 1.")
]
PeripheralFilter = Annotated[
    bool, Option(help="Leave out tips within 375 µm of the rim. Turn off for developing retinas.")
]
Precision = Annotated[
    str | None,
    Option(help="int8, float16 or float32. By default the fastest that passed its accuracy check."),
]
Cpus = Annotated[int | None, Option(help="Use no more CPUs than this.", rich_help_panel="Hardware")]
Address = Annotated[
    str | None,
    Option(help="Join this Ray cluster (or set RAY_ADDRESS).", rich_help_panel="Hardware"),
]
