"""Networks on the CPU, through OpenVINO. A stored graph runs without importing torch."""

import contextlib
import io
import logging
import math
import os
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from angioray.models.file import Model

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # Importing OpenVINO reports to its maker otherwise.

import openvino


def convert(model: Model) -> openvino.Model:
    """Return the float32 graph, for one image of any size."""
    import torch

    from angioray.models.eager import build

    colors = [3] if len(model.card.mean) == 3 else []
    side = math.lcm(64, model.card.stride)
    example = torch.zeros(1, side, side, *colors, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"):  # The tracer's notes are not for users.
        shape = [1, -1, -1, *colors]
        return openvino.convert_model(build(model), example_input=example, input=shape)


def quantize(graph: openvino.Model, crops: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """Return `graph` in int8, calibrated on `crops`, as the model file stores it."""
    kinds = {node.get_type_name() for node in graph.get_ops()}
    # Around depthwise convolutions, channels differ too much in range for one scale.
    exact = sorted(kinds - {"Convolution"}) if "GroupConvolution" in kinds else []
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF imports it.
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        import nncf

        nncf.set_log_level(logging.ERROR)
        quantized = nncf.quantize(
            graph,
            nncf.Dataset([crop[None] for crop in crops]),
            subset_size=len(crops),
            ignored_scope=nncf.IgnoredScope(types=exact, patterns=[".*enlarge.*"], validate=False),
            preset=nncf.QuantizationPreset.MIXED,
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                # 7-bit weights: 8 overflow on CPUs without VNNI, and one file must suit all.
                overflow_fix=nncf.OverflowFix.ENABLE,
                disable_bias_correction=True,  # Fitted to training crops, it shrinks vessels.
            ),
        )
    return store(quantized)


def store(graph: openvino.Model) -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        openvino.save_model(graph, Path(folder, "graph.xml"), compress_to_fp16=False)
        return {
            part: np.fromfile(Path(folder, f"graph.{part}"), np.uint8) for part in ("xml", "bin")
        }


def read(stored: dict[str, np.ndarray]) -> openvino.Model:
    return openvino.Core().read_model(stored["xml"].tobytes(), stored["bin"].tobytes())


def predictor(graph: openvino.Model, threads: int) -> Callable[[np.ndarray], np.ndarray]:
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # Newer CPUs would pick bfloat16 by themselves.
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": 1,
        "ENABLE_CPU_PINNING": False,  # Every worker would pin itself to the first core.
        "CPU_RUNTIME_CACHE_CAPACITY": 200,  # It keeps kernels for each shape of block.
    }
    request = openvino.Core().compile_model(graph, "CPU", settings).create_infer_request()
    return lambda pixels: request.infer(pixels[None], share_inputs=True)[0][0]
