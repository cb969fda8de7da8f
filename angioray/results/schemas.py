"""The tables of a results folder. Each column carries its description as Parquet metadata."""

import pyarrow as pa

FORMAT_VERSION = 1

_TEXT, _REAL, _COUNT = pa.string(), pa.float64(), pa.int64()


def _schema(*columns: tuple[str, pa.DataType, str]) -> pa.Schema:
    return pa.schema(
        [pa.field(name, kind, metadata={"description": text}) for name, kind, text in columns],
        metadata={"angioray_format_version": str(FORMAT_VERSION)},
    )


_SOURCE = (
    ("mpp", _REAL, "µm per full-resolution pixel, along x"),
    ("mpp_source", _TEXT, "Where `mpp` came from"),
    ("width_px", _COUNT, "Width at full resolution"),
    ("height_px", _COUNT, "Height at full resolution"),
    ("model_id", _TEXT, "The start of the model file's SHA-256"),
    ("precision", _TEXT, "`int8`, `float16` or `float32`"),
    ("path", _TEXT, "The image's file"),
    ("scene", _COUNT, "The scene, in a file of several"),
    ("file_hash", _TEXT, "A hash of the file's size and of samples of its content"),
    ("file_modified", _TEXT, "The file's modification time or ETag"),
    ("outlines", _TEXT, "The files of drawn outlines that were used, and their hashes, as JSON"),
)

_DENSITY = (
    ("analyzed_area_mm2", _REAL, "Tissue and lumens in the region, less ink and unreadable parts"),
    ("vessel_count", _COUNT, "Microvessels whose centroid is in the analyzed area"),
    ("mvd_per_mm2", _REAL, "`vessel_count` over the analyzed area"),
    ("vessel_area_fraction", _REAL, "Microvessel area over the analyzed area, 0 to 1"),
    ("large_vessel_count", _COUNT, "Vessels above the microvessel size"),
    ("large_vessel_area_fraction", _REAL, "Their area over the analyzed area, 0 to 1"),
    ("perivascular_cell_count", _COUNT, "Cells near a microvessel's edge, each counted once"),
    ("perivascular_tumor_count", _COUNT, "Those of the class `tumor`"),
    ("perivascular_lymphocyte_count", _COUNT, "Those of the class `lymphocyte`"),
    ("perivascular_stromal_count", _COUNT, "Those of the class `stromal`"),
    ("perivascular_tumor_fraction", _REAL, "Tumor cells over all those cells, 0 to 1"),
)

SLIDES = _schema(
    ("slide_id", _TEXT, "From the manifest, else the file's name without its extension"),
    ("patient_id", _TEXT, "From the manifest, else the patient of a TCGA name, else `slide_id`"),
    ("status", _TEXT, "`ok`, `failed`, or `skipped` where `--regions` has no file for it"),
    ("error", _TEXT, "Why it failed or was skipped, and the remedy"),
    ("region", _TEXT, "What was analyzed: `tissue` or `tumor`"),
    ("tumor_source", _TEXT, "`outlines`, or the id of the tumor model"),
    ("tissue_area_mm2", _REAL, "All tissue, inside the tumor or not"),
    ("unreadable_area_mm2", _REAL, "What could not be decoded, and so left the analyzed area"),
    *_DENSITY,
    ("hotspot_mvd_per_mm2", _REAL, "MVD of the densest hot-spot field"),
    ("hotspot_top3_mvd_per_mm2", _REAL, "Mean MVD of the three densest that do not overlap"),
    ("mean_vessel_area_um2", _REAL, "Mean whole area of the microvessels"),
    ("mean_diameter_um", _REAL, "Their mean equivalent diameter"),
    ("median_diameter_um", _REAL, "Their median equivalent diameter"),
    ("mean_circularity", _REAL, "Their mean circularity"),
    ("mean_solidity", _REAL, "Their mean solidity"),
    ("mean_elongation", _REAL, "Their mean length over width"),
    ("blurred_fraction", _REAL, "Share of the sampled fields that are out of focus, 0 to 1"),
    ("ink_fraction", _REAL, "Share of all the tissue that ink hides, 0 to 1"),
    ("color_distance", _REAL, "ΔE from the tissue's color to the model's nearest training image"),
    ("quality_flags", _TEXT, "Which of `blur`, `ink` and `color` are over their limits, or null"),
    *_SOURCE,
)

VESSELS = _schema(
    ("slide_id", _TEXT, "The slide"),
    ("vessel_id", _COUNT, "From 1 in each slide, top to bottom"),
    ("x_px", _REAL, "Centroid, in full-resolution pixels from the left"),
    ("y_px", _REAL, "Centroid, in full-resolution pixels from the top"),
    ("area_um2", _REAL, "Area inside the analyzed area, lumen included"),
    ("is_large", pa.bool_(), "Above the microvessel size, so left out of MVD and area fraction"),
    ("diameter_um", _REAL, "Diameter of a circle with the whole vessel's area"),
    ("perimeter_um", _REAL, "Length of the outline"),
    ("length_um", _REAL, "Long side of the smallest enclosing rectangle"),
    ("width_um", _REAL, "Short side of that rectangle"),
    ("circularity", _REAL, "4π area over squared perimeter; 1 for a circle"),
    ("solidity", _REAL, "Area over the area of the convex hull"),
    ("confidence", _REAL, "Mean score of the vessel's pixels, 0 to 1"),
    ("geometry", pa.binary(), "The whole outline as a WKB polygon, in full-resolution pixels"),
)

FIELDS = _schema(
    ("slide_id", _TEXT, "The slide"),
    ("field_id", _COUNT, "From 1 in each slide: hot spots, densest first, then random fields"),
    ("kind", _TEXT, "`hotspot`, a circle, or `random`, a square"),
    ("region_id", _COUNT, "The piece of the region that a random field was drawn in"),
    ("x_px", _REAL, "Center, in full-resolution pixels from the left"),
    ("y_px", _REAL, "Center, in full-resolution pixels from the top"),
    ("size_um", _REAL, "Diameter of the circle, or side of the square"),
    *_DENSITY,
)

DENSITY = _schema(
    ("slide_id", _TEXT, "The slide"),
    ("x_px", _REAL, "Center of a 250 µm square that has analyzed area, from the left"),
    ("y_px", _REAL, "The same, from the top"),
    ("analyzed_area_mm2", _REAL, "Analyzed area in the square"),
    ("vessel_count", _COUNT, "Microvessels whose centroid is in it"),
    ("vessel_area_um2", _REAL, "Their area"),
)

REGIONS = _schema(
    ("slide_id", _TEXT, "The slide"),
    ("region_id", _COUNT, "From 1 in each slide, largest first"),
    ("area_mm2", _REAL, "Area of one connected piece of the analyzed area"),
    ("geometry", pa.binary(), "Its outline as a WKB polygon, in full-resolution pixels"),
)

CELLS = _schema(
    ("slide_id", _TEXT, "The slide"),
    ("x_px", _REAL, "A perivascular cell, in full-resolution pixels from the left"),
    ("y_px", _REAL, "The same, from the top"),
    ("class", _TEXT, "One of the cell model's classes"),
    ("confidence", _REAL, "The detector's score, 0 to 1"),
)

FLATMOUNTS = _schema(
    (
        "image_id",
        _TEXT,
        "From the manifest, else the file's name, with the scene if it has several",
    ),
    ("status", _TEXT, "`ok` or `failed`"),
    ("error", _TEXT, "The cause of a failure, and its remedy"),
    ("instrument", _TEXT, "The microscope, as the file names it"),
    ("channel", _TEXT, "The channel that was measured"),
    ("retina_area_mm2", _REAL, "Area of the flat mount"),
    ("retina_radius_um", _REAL, "From its center to the ends of its leaves"),
    ("tip_count", _COUNT, "Tip cells, less those at the edges and in the periphery"),
    ("tips_per_mm2", _REAL, "`tip_count` over the retina's area"),
    ("avascular_area_mm2", _REAL, "Avascular area"),
    ("avascular_fraction", _REAL, "That area over the retina's, 0 to 1"),
    ("avascular_border_mm", _REAL, "Length of its smoothed border with vascular retina"),
    ("tips_per_border_mm", _REAL, "`tip_count` over that length"),
    ("tuft_area_mm2", _REAL, "Area of neovascular tufts"),
    ("tuft_fraction", _REAL, "That area over the retina's, 0 to 1"),
    ("avascular_source", _TEXT, "`outlines`, or the id of the model"),
    ("tuft_source", _TEXT, "`outlines`, or the id of the model"),
    *_SOURCE,
)

TIPS = _schema(
    ("image_id", _TEXT, "The flat mount"),
    ("tip_id", _COUNT, "From 1 in each image, top to bottom"),
    ("x_px", _REAL, "In full-resolution pixels from the left"),
    ("y_px", _REAL, "In full-resolution pixels from the top"),
    ("confidence", _REAL, "The detector's score, 0 to 1"),
    ("center_distance_um", _REAL, "Distance from the retina's center"),
)

TABLES = {
    "slides": SLIDES,
    "vessels": VESSELS,
    "fields": FIELDS,
    "density": DENSITY,
    "regions": REGIONS,
    "cells": CELLS,
    "flatmounts": FLATMOUNTS,
    "tips": TIPS,
}

PARTS = {"slides": ("vessels", "fields", "density", "regions", "cells"), "flatmounts": ("tips",)}
"""The tables that belong to each table of inputs."""
