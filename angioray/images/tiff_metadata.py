"""What OME, ImageJ, LSM and Aperio metadata say about a TIFF series."""

import re
from xml.etree.ElementTree import Element

from defusedxml import ElementTree
from tifffile import PHOTOMETRIC, RESUNIT, TiffPage, TiffPageSeries

from angioray.images import pixel_size
from angioray.images.info import GRAY, RGB, channel_names, instrument_name
from angioray.images.pixel_size import PixelSize, micrometers
from angioray.images.tiff_pixels import has_alpha

_RESOLUTION_UNITS: dict[int, str] = {
    RESUNIT.INCH: "inch",
    RESUNIT.CENTIMETER: "cm",
    RESUNIT.MILLIMETER: "mm",
    RESUNIT.MICROMETER: "µm",
}


def read_ome(series: TiffPageSeries) -> tuple[Element, str | None]:
    """Return the series' OME `Pixels` element, a blank one if it has none, and the microscope."""
    tiff = series.keyframe.parent
    if series.kind != "ome" or not tiff.ome_metadata:
        return Element("Pixels"), None
    root = ElementTree.fromstring(tiff.ome_metadata)
    index = next(i for i, other in enumerate(tiff.series) if other is series)
    microscope = next(root.iterfind("{*}Instrument/{*}Microscope"), Element("Microscope"))
    name = instrument_name(*map(microscope.get, ("Manufacturer", "Model", "SerialNumber")))
    return root.findall("{*}Image/{*}Pixels")[index], name


def channels(series: TiffPageSeries, ome: Element) -> tuple[str, ...]:
    page, tiff = series.keyframe, series.keyframe.parent
    count = series.sizes.get("channel", 1)
    if count == 1 and page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.PALETTE):
        return GRAY if tiff.is_lsm else RGB
    count *= max(1, series.sizes.get("sample", 1) - has_alpha(page))
    if count == 1:
        return GRAY
    lsm = tiff.lsm_metadata or {}
    tracks = lsm.get("ScanInformation", {}).get("Tracks", [])
    detectors = [d for t in tracks if t.get("Acquire") for d in t.get("DetectionChannels", [])]
    labels = (tiff.imagej_metadata or {}).get("Labels", [])
    candidates = [
        [channel.get("Name") for channel in ome.findall("{*}Channel")],
        [detector.get("DyeName") for detector in detectors],
        lsm.get("ChannelColors", {}).get("ColorNames", []),
        [label for label in labels if not label.startswith("c:")],  # "c:1/3" is only a count
    ]
    complete = [names for names in candidates if len(names) == count]
    return channel_names(next((n[i] for n in complete if n[i]), None) for i in range(count))


def recorded_pixel_size(page: TiffPage, ome: Element) -> PixelSize:
    ome_x, ome_y = (
        micrometers(ome.get(f"PhysicalSize{axis}"), ome.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "XY"
    )
    lsm = page.parent.lsm_metadata or {}
    lsm_x, lsm_y = (micrometers(lsm.get(f"VoxelSize{axis}"), "m") for axis in "XY")
    aperio = re.search(r"\|\s*MPP\s*=\s*([^|]+)", page.description) if page.is_svs else None
    aperio_um = micrometers(aperio and aperio[1])
    imagej_unit = str((page.parent.imagej_metadata or {}).get("unit"))
    tag_unit = _RESOLUTION_UNITS.get(page.resolutionunit, "none")
    return (
        pixel_size.from_lengths(ome_x, ome_y, "OME PhysicalSize")
        or pixel_size.from_lengths(lsm_x, lsm_y, "LSM voxel size")
        or pixel_size.from_lengths(aperio_um, aperio_um, "Aperio MPP")
        or pixel_size.from_density(page.resolution, imagej_unit, "ImageJ unit", pixel_size.MAX_MPP)
        or pixel_size.from_density(page.resolution, tag_unit, "resolution tag")
    )
