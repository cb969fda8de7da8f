"""A methods paragraph, from what a results folder records of its run."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from angioray.errors import UsageError
from angioray.reports.report.kinds import Kind
from angioray.results.folder import SETTINGS_FILE
from angioray.sources import storage

_NETWORKS = {
    "dab": "color deconvolution and a threshold on the DAB stain",
    "fast": "a fully convolutional network with a {encoder} encoder",
    "fcn": "a fully convolutional network",
    "fcn8s": "an FCN-8s network",
    "ssd": "a single-shot detector",
}


def methods(results: str, rows: pd.DataFrame, kind: Kind) -> tuple[str, dict[str, Any]]:
    """Return the paragraph for the measured `rows`, and every recorded setting."""
    url = storage.join(results, SETTINGS_FILE)
    if rows.empty:
        return f"No {kind.noun} was measured.", {}
    try:
        record = json.loads(storage.read_bytes(url))
        settings, cards = record["settings"], record["models"]
        low, high = (f"{value:.3g}" for value in (rows["mpp"].min(), rows["mpp"].max()))
        opening = (
            f"We analyzed {len(rows):,} {kind.noun}{'s' * (len(rows) != 1)}, imaged at "
            f"{low if low == high else f'{low} to {high}'} µm per pixel, "
            f"with angioray {record['angioray_version']}."
        )
        describe = _slides if kind.table == "slides" else _flatmounts
        return " ".join([opening, *describe(rows, settings, cards)]), settings
    except FileNotFoundError:
        return f"The results have no {SETTINGS_FILE}, so the model and settings are not known.", {}
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{url} is damaged. Restore it, or measure again.") from error


def _model(task: str, settings: Mapping[str, Any], cards: Mapping[str, Any]) -> str:
    card, prefix = cards[task], f"{task}_" if f"{task}_model_id" in settings else ""
    network = _NETWORKS.get(card["arch"], "a neural network").format(encoder=card.get("encoder"))
    threshold = settings.get("threshold") if task == "tips" else None
    return (
        f"{network} (model {settings[f'{prefix}model_id']}, {card['mpp']:g} µm per pixel, "
        f"score threshold {card['threshold'] if threshold is None else threshold:.3g}, "
        f"{settings[f'{prefix}precision']})"
    )


def _slides(rows: pd.DataFrame, settings: Mapping[str, Any], cards: Mapping[str, Any]) -> list[str]:
    drawn, tumor = rows["tumor_source"] == "outlines", rows["region"] == "tumor"
    regions = {
        "all detected tissue": (~tumor).sum(),
        "the tissue within supplied outlines": (tumor & drawn).sum(),
    }
    if "tumor" in cards:
        regions[f"the tumor found by {_model('tumor', settings, cards)}"] = (tumor & ~drawn).sum()
    used = {name: count for name, count in regions.items() if count}
    where = " or ".join(f"{k} (n = {n})" if len(used) > 1 else k for k, n in used.items())
    sentences = [
        f"The analyzed area was {where}, less ink and unreadable parts.",
        f"Vessels were segmented by {_model('vessels', settings, cards)}.",
        f"Objects under {settings['min_area_um2']:g} µm² were discarded, and vessels with an "
        f"equivalent diameter above {settings['max_diameter_um']:g} µm were counted apart from "
        "microvessels.",
        "Microvessel density is the number of microvessels per mm² of analyzed area, and vessel "
        "area is the share of that area that they cover, lumens included.",
        f"The hot spot is the densest circular field of {settings['hotspot_area_mm2']:g} mm².",
    ]
    if settings["fields_per_region"]:
        sentences.append(
            f"Up to {settings['fields_per_region']} random square fields of "
            f"{settings['field_um']:g} µm were sampled per region (seed {settings['seed']})."
        )
    if "cells" in cards:
        sentences.append(
            f"Cells within {settings['perivascular_um']:g} µm of a microvessel were detected by "
            f"{_model('cells', settings, cards)}."
        )
    if flagged := rows["quality_flags"].notna().sum():
        sentences.append(
            f"Slides flagged for blur, ink or color (n = {flagged}) were measured too."
        )
    return sentences


def _flatmounts(
    rows: pd.DataFrame, settings: Mapping[str, Any], cards: Mapping[str, Any]
) -> list[str]:
    sentences = []
    if "tips" in cards:
        sentences.append(f"Tip cells were detected by {_model('tips', settings, cards)}.")
        periphery = " and in the periphery" if settings["peripheral_filter"] else ""
        sentences.append(f"Those at the edges{periphery} of the retina were left out.")
    areas = (("avascular", "avascular", "Avascular areas"), ("tufts", "tuft", "Neovascular tufts"))
    for task, column, title in areas:
        drawn = (rows[f"{column}_source"] == "outlines").any()
        ways = ["taken from supplied outlines"] if drawn else []
        if task in cards:
            ways.append(f"segmented by {_model(task, settings, cards)}")
        if ways:
            sentences.append(
                f"{title} were {' or '.join(ways)}, and are given as a share of the retina's area."
            )
    return sentences
