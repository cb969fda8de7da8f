"""One slide through TIAToolbox's `SemanticSegmentor`, to a Zarr mask: its cheapest output."""

from functools import cache
from pathlib import Path
from typing import Any

from common import JOB, load_network, mark, refuse_network

MASK_STEP = 32


def main() -> None:
    refuse_network()
    import numpy as np
    from tiatoolbox.models.engine.io_config import IOSegmentorConfig
    from tiatoolbox.models.engine.semantic_segmentor import SemanticSegmentor
    from tiatoolbox.models.models_abc import ModelABC
    from tiatoolbox.utils import imwrite
    from tiatoolbox.wsicore import wsireader

    predict, margin = load_network(), (JOB.tile_px - JOB.stride_px) // 2

    class Segmenter(ModelABC):
        def forward(self, pixels: Any) -> Any:
            return predict(pixels)

        @staticmethod
        def infer_batch(model: Any, batch_data: Any, *, device: str) -> Any:
            return model(batch_data)[:, margin:-margin, margin:-margin, None].numpy()

        @staticmethod
        def postproc(image: Any) -> Any:
            return image[..., 0] > JOB.threshold

    @cache
    def reader() -> Any:
        """Each loader worker opens its own."""
        return getattr(wsireader, JOB.reader)(JOB.slide)

    class Engine(SemanticSegmentor):
        def get_dataloader(self, *arguments: Any, **options: Any) -> Any:
            """The engine has no option for its reader."""
            loader = super().get_dataloader(*arguments, **options)
            loader.dataset._get_reader = lambda *_: reader()
            print(len(loader.dataset), "tiles")
            return loader

    tissue = np.zeros((JOB.size_px // MASK_STEP,) * 2 + (3,), np.uint8)
    for left, top, right, bottom in np.array(JOB.tissue) // MASK_STEP:
        tissue[top:bottom, left:right] = 255
    mask = Path(JOB.out).with_name("tissue.png")
    imwrite(mask, tissue)
    scale = {"units": "mpp", "resolution": JOB.mpp}
    config = IOSegmentorConfig(
        input_resolutions=[scale],
        output_resolutions=[scale],
        patch_input_shape=[JOB.tile_px] * 2,
        patch_output_shape=[JOB.stride_px] * 2,
        stride_shape=[JOB.stride_px] * 2,
        save_resolution=scale,
    )
    engine = Engine(Segmenter(), batch_size=JOB.batch, num_workers=JOB.workers, verbose=False)
    mark("ready")
    engine.run(
        [Path(JOB.slide)],
        masks=[mask],
        ioconfig=config,
        patch_mode=False,
        save_dir=Path(JOB.out),
        output_type="zarr",
        return_probabilities=False,
    )
    mark("done")


if __name__ == "__main__":
    main()
