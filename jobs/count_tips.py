"""Count tip cells in flat mounts. Run again, it does only the images that are missing."""

import argparse
import sys

import angioray


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="+", help="URLs of images, folders or a manifest")
    parser.add_argument("--model", required=True, help="URL of a model file")
    parser.add_argument("--out", required=True, help="URL of the results folder")
    parser.add_argument("--channel")
    parser.add_argument("--mpp", type=float)
    arguments = vars(parser.parse_args())
    try:
        images = angioray.tips(**arguments)
    except angioray.AngiorayError as error:
        print(error, file=sys.stderr)
        return 2
    print(images[["image_id", "status", "tip_count", "error"]].to_string(index=False))
    return int((images["status"] == "failed").any())


if __name__ == "__main__":
    sys.exit(main())
