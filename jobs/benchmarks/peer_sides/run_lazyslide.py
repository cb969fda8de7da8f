"""One slide through LazySlide's `seg.semantic`, to a table of outlines."""

from pathlib import Path
from typing import Any

from common import JOB, load_network, mark, refuse_network


def main() -> None:
    refuse_network()
    import lazyslide
    import shapely
    import torch
    from lazyslide_models.base import SegmentationModel, SegmentationOutput
    from wsidata import open_wsi
    from wsidata.io import add_tissues

    predict = load_network()

    class Segmenter(SegmentationModel):
        model = torch.nn.Identity()

        def get_transform(self) -> None:
            """The network normalizes, so the loader hands over uint8."""

        def segment(self, image: Any) -> Any:
            return SegmentationOutput(probability_map=predict(image)[:, None])

    semantic, tile_tissues = lazyslide.seg.semantic, lazyslide.pp.tile_tissues
    mark("ready")
    slide = open_wsi(JOB.slide, reader=JOB.readers[JOB.codec], store=None)
    add_tissues(slide, "tissues", [shapely.box(*box) for box in JOB.tissue])
    tile_tissues(
        slide, JOB.tile_px, stride_px=JOB.stride_px, mpp=JOB.mpp, edge=True, background_filter=False
    )
    semantic(
        slide,
        Segmenter(),
        threshold=JOB.threshold,
        ignore_index=None,
        chunk_size=JOB.chunk_px,
        batch_size=JOB.batch,
        num_workers=JOB.workers,
        device="cpu",
        pbar=False,
        key_added="vessels",
    )
    folder = Path(JOB.out, "vessels")
    folder.mkdir(parents=True)
    slide["vessels"].attrs.clear()  # Parquet cannot hold its coordinate transformation.
    slide["vessels"].to_parquet(folder / "outlines.parquet")
    mark("done")
    print(len(slide["tiles"]), "tiles")


if __name__ == "__main__":
    main()
