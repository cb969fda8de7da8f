"""The `survival` command."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import angioray
from angioray.cli.options import Address, Cpus
from angioray.cli.status import status
from angioray.cli.tables import print_line, print_table

if TYPE_CHECKING:
    import pandas as pd

    from angioray.api.survival_files import Survival

_MOST_ROWS = 20
_STEPS = {
    "step": ("step", ""),
    "slides out": ("slides_excluded", ",d"),
    "patients out": ("patients_excluded", ",d"),
    "slides": ("slides_left", ",d"),
    "patients": ("patients_left", ",d"),
}


def _model(text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel="Model")


def _sheet(text: str) -> Any:
    return Option(help=text, rich_help_panel="Columns of a sheet of your own")


def survival(
    results: Annotated[str, Argument(help="The results folder of angioray vessels.")],
    clinical: Annotated[list[str], Option(help="A clinical file or GDC cart; repeat for more.")],
    out: Annotated[str, Option(help="The folder for the tables and plots.")],
    feature: Annotated[
        list[str] | None,
        _model("An image feature; repeat to fit several jointly. By default vessel_area_fraction."),
    ] = None,
    adjust: Annotated[
        list[str] | None, _model("A column to adjust for, as age, sex, stage or smoking; repeat.")
    ] = None,
    strata: Annotated[
        list[str] | None, _model("A column whose groups have their own baseline hazard; repeat.")
    ] = None,
    reference: Annotated[
        list[str] | None, _model("The category that the others are compared with, as stage=I.")
    ] = None,
    endpoint: Annotated[str, _model("OS, or another that the files have, as PFI or DSS.")] = "OS",
    unit: Annotated[
        str, _model("A row per patient, or per field with a variance clustered by patient.")
    ] = "patient",
    split: Annotated[str, _model("Kaplan-Meier groups: median or tertile.")] = "median",
    bootstrap: Annotated[int, _model("Add intervals from this many draws of patients.")] = 0,
    seed: Annotated[int, _model("The seed of the bootstrap.")] = 0,
    screen: Annotated[
        bool, _model("Fit every feature alone in every cancer type.", "--screen")
    ] = False,
    by: Annotated[str | None, _model("Screen in the groups of this column instead.")] = None,
    exclude: Annotated[
        str | None, Option(help="A file with the id of a slide to leave out on each line.")
    ] = None,
    all_samples: Annotated[
        bool,
        Option("--all-samples", help="Keep TCGA slides that are frozen, or not of primary tumor."),
    ] = False,
    patient: Annotated[str | None, _sheet("The patient's id.")] = None,
    time: Annotated[str | None, _sheet("Time to the event, or to the last follow-up.")] = None,
    event: Annotated[str | None, _sheet("Whether the event happened.")] = None,
    event_value: Annotated[str | None, _sheet("The value of --event that means it did.")] = None,
    cpus: Cpus = None,
    address: Address = None,
) -> None:
    """Relate vessel measures to survival, with Cox models and Kaplan-Meier curves."""
    with status() as progress:
        found = angioray.survival(
            results,
            clinical=clinical,
            out=out,
            features=feature or (),
            adjust=adjust or (),
            strata=strata or (),
            endpoint=endpoint,
            unit=unit,
            exclude=exclude,
            reference=reference or (),
            split=split,
            bootstrap=bootstrap,
            screen=screen,
            by=by,
            all_samples=all_samples,
            time=time,
            event=event,
            event_value=event_value,
            patient=patient,
            seed=seed,
            cpus=cpus,
            address=address,
            progress=progress,
        )
    print_table(found.exclusions, _STEPS)
    print_line("")
    if screen:
        _print_screen(found.screen)
    else:
        print_model(found)
    print_line("")
    print_line(f"The tables and plots are in {out}")


def print_model(found: "Survival") -> None:
    model = found.model.iloc[0]
    fields = f"{model['rows']:,} fields clustered in " if model["unit"] == "field" else ""
    strata = f", stratified by {model['strata']}" if model["strata"] else ""
    print_line(
        f"Cox model of {model['endpoint']}{strata}: {fields}{model['patients']:,} patients, "
        f"{model['events']:,} events, concordance {model['concordance']:.3f}"
    )
    _print_ratios(found.cox, ["term", "unit"], {"p": ("p", ".2g"), "PH p": ("ph_p", ".2g")})
    print_line("PH p tests proportional hazards.")
    for feature, groups in found.log_rank.groupby("feature", sort=False):
        if len(groups) > 1:
            names, p = " vs ".join(groups["group"]), groups["log_rank_p"].iloc[0]
            print_line(f"{feature}, {names}, unadjusted: log-rank p = {p:.2g}")


def _print_screen(screen: "pd.DataFrame") -> None:
    fitted = screen.dropna(subset="p").sort_values("p")
    print_line(
        f"{len(fitted):,} of {len(screen):,} models were fitted, and {(fitted['q'] < 0.05).sum()} "
        "have q < 0.05. Those with the smallest p, per SD:"
    )
    columns = {"events": ("events", ",d"), "p": ("p", ".2g"), "q": ("q", ".2g")}
    _print_ratios(fitted.head(_MOST_ROWS), ["group", "feature"], columns)


def _print_ratios(rows: "pd.DataFrame", names: list[str], last: dict[str, tuple[str, str]]) -> None:
    texts = {"HR (95% CI)": "{hazard_ratio:#.3g} ({lower:#.3g}, {upper:#.3g})"}
    if "bootstrap_lower" in rows:
        texts["bootstrap CI"] = "({bootstrap_lower:#.3g}, {bootstrap_upper:#.3g})"
    records = rows.to_dict("records")
    shown = {title: [text.format(**row) for row in records] for title, text in texts.items()}
    columns = {name: (name, "") for name in names} | {title: (title, "s") for title in texts}
    print_table(rows.assign(**shown), columns | last)
