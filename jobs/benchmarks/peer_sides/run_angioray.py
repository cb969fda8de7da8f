"""One slide through `angioray.vessels`."""

import pickle
from contextlib import nullcontext
from pathlib import Path

from common import JOB, mark

import angioray
from angioray.progress import Progress


def main() -> None:
    model, side, measuring = JOB.model, None, False
    if model.endswith(".pickle"):
        model, side = pickle.loads(Path(model).read_bytes()), 2048  # The default model's blocks.

    def watch(progress: Progress) -> None:
        """Steady state begins with measuring, and never after any area is done."""
        nonlocal measuring
        if not measuring and not progress.done:
            mark("ready")
        measuring |= progress.stage == "Measuring"

    with angioray.connect() if JOB.ray else nullcontext():
        mark("ready")
        rows = angioray.vessels(
            JOB.slide,
            model=model,
            out=JOB.out,
            precision=JOB.precision,
            block_size=side,
            progress=watch,
        )
        if rows.status[0] != "ok":
            raise SystemExit(rows.iloc[0].dropna().to_string())
        mark("done")


if __name__ == "__main__":
    main()
