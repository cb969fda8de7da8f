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
from angioray.cli.compare import compare
from angioray.cli.export import export
from angioray.cli.options import (
    Address,
    Channel,
    Cpus,
    Images,
    Json,
    Mpp,
    PeripheralFilter,
    Precision,
)
from angioray.cli.query import query
from angioray.cli.report import report
from angioray.cli.status import status
from angioray.cli.submit import submit
from angioray.cli.suggest import suggest
from angioray.cli.survival import survival
from angioray.cli.tips import tips
from angioray.cli.vessels import vessels
from angioray.cli.view import view

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # An ASCII locale has no µ.
    try:
        app(prog_name="angioray")
    except angioray.AngiorayError as error:
        tables.print_error(str(error))
        sys.exit(2)
    except Exception:  # Python's own status of 1 would say that the other inputs are saved.
        tables.print_error(traceback.format_exc())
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
    """Generate images with known answers, train on others like them, and measure them."""
    with status() as progress:
        found = angioray.demo(out, cpus=cpus, progress=progress)
    tables.print_demo(found, out)


@app.command()
def info(
    images: Images,
    as_json: Json = False,
) -> None:
    """Show each image's size, pixel size, channels and levels."""
    found = angioray.info(images)
    if as_json:
        typer.echo(json.dumps(found, indent=2))
    else:
        tables.print_info([image for image in found if not image["error"]])
    tables.exit_with([image["error"] for image in found])


@app.command()
def train(
    task: Annotated[str, Argument(help="vessels, tumor, cells, tips, avascular or tufts.")],
    data: Annotated[list[str], Argument(help="Folders with images/ and labels/.")],
    out: Annotated[str, Option(help="The model file to write.")],
    arch: Annotated[
        str | None, Option(help="fast (default), or a paper's: fcn, fcn8s (vessels), ssd (tips).")
    ] = None,
    encoder: Annotated[str | None, Option(help="A timm encoder for the fast network.")] = None,
    init: Annotated[str | None, Option(help="A model to fine-tune.")] = None,
    folds: Annotated[
        int | None, Option(help="First cross-validate by group, with so many more trainings.")
    ] = None,
    steps: Annotated[int | None, Option(help="The length of training.")] = None,
    batch: Annotated[int | None, Option(help="Crops in a step.")] = None,
    crop: Annotated[int | None, Option(help="Side of a crop, in pixels.")] = None,
    mpp: Mpp = None,
    channel: Channel = None,
    model_mpp: Annotated[
        float | None,
        Option(help="µm per pixel that the model sees."),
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
            encoder=encoder,
            init=init,
            folds=folds,
            workers=workers,
            steps=steps,
            batch=batch,
            crop_px=crop,
            channel=channel,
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
    model: Annotated[
        str, Argument(help="A model file or dab; or a folder of other tip labels, or of results.")
    ],
    data: Annotated[str, Argument(help="A folder with images/ and labels/.")],
    mpp: Mpp = None,
    channel: Channel = None,
    peripheral_filter: PeripheralFilter = True,
    precision: Precision = None,
    plot: Annotated[
        str | None, Option(help="For points: write the precision-recall curve and counts to a PNG.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Score a model on the test split, else on all that it has not seen."""
    with status() as progress:
        figures = angioray.evaluate(
            model,
            data,
            mpp=mpp,
            channel=channel,
            peripheral_filter=peripheral_filter,
            precision=precision,
            plot=plot,
            progress=progress,
        )
    if as_json:
        typer.echo(json.dumps(figures, indent=2))
    else:
        tables.print_figures(figures)


app.command()(suggest)
app.command()(vessels)
app.command()(tips)
app.command()(query)
app.command()(survival)
app.command()(compare)
app.command()(report)
app.command()(view)
app.command()(export)
app.command()(submit)
