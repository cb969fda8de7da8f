"""What the sides share. Each runs in its own environment, so angioray is not imported here."""

import json
import socket
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

JOB = SimpleNamespace(**json.loads(Path(sys.argv[1]).read_text()))
_marks: dict[str, float] = {}


def mark(name: str) -> None:
    """Record when the work is `ready` to begin, or `done`."""
    _marks[name] = time.time()
    if name == "done":
        Path(JOB.marks).write_text(json.dumps(_marks))


def refuse_network() -> None:
    """Allow only Unix sockets, which data loaders need, here and in forked workers."""
    connect = socket.socket.connect

    def refuse(*arguments: Any, **_: Any) -> Any:
        raise RuntimeError(f"A benchmark must not reach the network: {arguments}")

    def local(self: socket.socket, address: Any) -> None:
        (connect if self.family == socket.AF_UNIX else refuse)(self, address)

    socket.socket.connect, socket.socket.connect_ex, socket.getaddrinfo = local, refuse, refuse


def load_network() -> Any:
    """Return a function from (n, h, w, 3) uint8 pixels to (n, h, w) probabilities."""
    import torch

    network = torch.jit.load(JOB.traced).eval().to(memory_format=torch.channels_last)
    network = torch.jit.freeze(network)

    def predict(pixels: Any) -> Any:
        with torch.inference_mode(), torch.jit.optimized_execution(False):
            return network(pixels.permute(0, 3, 1, 2))[:, 0].sigmoid()

    return predict
