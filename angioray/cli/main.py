"""The commands and their options. Nothing heavy is imported until one runs."""

import io
import json
import sys
import traceback
from typing import Annotated

import typer
from typer import Argument, Option

import angioray
from angioray.cli import tables
from angioray.cli.status import status

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Json = Annotated[bool, Option("--json", help="Print JSON.")]
Mpp = Annotated[
    float | None,
    Option(help="µm per pixel of every image that has no mpp in a sheet. Overrides the files."),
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


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # An ASCII locale has no µ.
    try:
        app(prog_name="angioray")
    except angioray.AngiorayError as error:
        tables.print_error(str(error))
        sys.exit(2)
    except Exception:  # Python's own status of 1 would say that the other inputs are saved.
        traceback.print_exc()
        sys.exit(2)


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"angioray {angioray.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_version, help="Print the version.")
    ] = False,
) -> None:
    """Measure blood vessel growth in microscope images."""


@app.command()
def demo(
    out: Annotated[str, Argument(help="The folder to make.")],
    cpus: Cpus = None,
) -> None:
    """Generate slides with known vessels, train on others like them, and measure them."""
    with status() as progress:
        found = angioray.demo(out, cpus=cpus, progress=progress)
    tables.print_demo(found, out)


@app.command()
def info(
    images: Annotated[list[str], Argument(help="Files, folders, globs or a manifest.")],
    as_json: Json = False,
) -> None:
    """Show each image's size, pixel size, channels and levels."""
    found = angioray.info(images)
    if as_json:
        typer.echo(json.dumps(found, indent=2))
    else:
        tables.print_info([image for image in found if not image["error"]])
    _exit([image["error"] for image in found])


@app.command()
def train(
    task: Annotated[str, Argument(help="What to learn: vessels.")],
    data: Annotated[list[str], Argument(help="Folders with images/ and labels/.")],
    out: Annotated[str, Option(help="The model file to write.")],
    arch: Annotated[str, Option(help="fast, or the paper's fcn or fcn8s.")] = "fast",
    steps: Annotated[int | None, Option(help="By default 1200 for fast, else 10000.")] = None,
    mpp: Mpp = None,
    model_mpp: Annotated[
        float | None,
        Option(help="µm per pixel that the model sees. By default 1 for fast, else 0.5."),
    ] = None,
    seed: Annotated[int, Option(help="Sets the split, the first weights and the crops.")] = 0,
    pretrained: Annotated[bool, Option(help="Start from an ImageNet encoder (a download).")] = True,
    workers: Annotated[
        int | None, Option(help="Data-parallel workers.", rich_help_panel="Hardware")
    ] = None,
    cpus: Cpus = None,
    address: Address = None,
) -> None:
    """Train a model. After an interruption, the same command goes on where it stopped."""
    with status() as progress:
        trained = angioray.train(
            task,
            data,
            out=out,
            arch=arch,
            workers=workers,
            steps=steps,
            mpp=mpp,
            model_mpp=model_mpp,
            seed=seed,
            pretrained=pretrained,
            cpus=cpus,
            address=address,
            progress=progress,
        )
    tables.print_trained(trained)


@app.command()
def evaluate(
    model: Annotated[str, Argument(help="A model file, or dab.")],
    data: Annotated[str, Argument(help="A folder with images/ and labels/.")],
    mpp: Mpp = None,
    precision: Precision = None,
    as_json: Json = False,
) -> None:
    """Score a model on the test split, else on all that it has not seen."""
    with status() as progress:
        figures = angioray.evaluate(model, data, mpp=mpp, precision=precision, progress=progress)
    if as_json:
        typer.echo(json.dumps(figures, indent=2))
    else:
        tables.print_figures(figures)


@app.command()
def vessels(
    slides: Annotated[list[str], Argument(help="Files, folders, globs or a manifest.")],
    model: Annotated[str, Option(help="A model file, or dab for CD31 and CD34 immunostains.")],
    out: Annotated[str, Option(help="The results folder. A rerun does only what is missing.")],
    mpp: Mpp = None,
    precision: Precision = None,
    min_area: Annotated[float, Option(help="The smallest vessel, in µm².")] = 20.0,
    max_diameter: Annotated[float, Option(help="The widest microvessel, in µm.")] = 100.0,
    max_lumen: Annotated[
        float, Option(help="The widest hole that is filled whatever it holds, in µm.")
    ] = 100.0,
    block_size: Annotated[
        int | None,
        Option(
            help="Side of a block in pixels. Smaller takes less memory.", rich_help_panel="Hardware"
        ),
    ] = None,
    cpus: Cpus = None,
    address: Address = None,
) -> None:
    """Find and measure the microvessels of whole slides."""
    with status() as progress:
        rows = angioray.vessels(
            slides,
            model=model,
            out=out,
            mpp=mpp,
            precision=precision,
            min_area_um2=min_area,
            max_diameter_um=max_diameter,
            max_lumen_um=max_lumen,
            block_size=block_size,
            cpus=cpus,
            address=address,
            progress=progress,
        )
    tables.print_slides(rows, out)
    failed = rows[rows["status"] == "failed"]
    _exit(
        [
            f"{name}: {error}"
            for name, error in zip(failed["slide_id"], failed["error"], strict=True)
        ]
    )


def _exit(errors: list[str | None]) -> None:
    for error in filter(None, errors):
        tables.print_error(error)
    raise typer.Exit(1 if any(errors) else 0)
