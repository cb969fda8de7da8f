"""Measure the microvessels of a cohort. Run again, it does only the slides that are missing."""

import argparse
import sys

import angioray


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slides", nargs="+", help="URLs of slides, folders or a manifest")
    parser.add_argument("--model", required=True, help="URL of a model file, or dab")
    parser.add_argument("--out", required=True, help="URL of the results folder")
    parser.add_argument("--tumor-model")
    parser.add_argument("--cell-model")
    parser.add_argument("--mpp", type=float)
    arguments = vars(parser.parse_args())
    try:
        slides = angioray.vessels(**arguments)
    except angioray.AngiorayError as error:
        print(error, file=sys.stderr)
        return 2
    print(slides[["slide_id", "status", "mvd_per_mm2", "error"]].to_string(index=False))
    return int((slides["status"] == "failed").any())


if __name__ == "__main__":
    sys.exit(main())
