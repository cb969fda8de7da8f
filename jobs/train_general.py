"""Train a general H&E model from public sets, as they download. Run again, it goes on."""

import argparse
import sys

import angioray


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="URLs of BCSS, PUMA and, for vessels, HuBMAP")
    parser.add_argument("--task", choices=["vessels", "tumor"], default="vessels")
    parser.add_argument("--out", required=True, help="URL of the model file")
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--pretrained", action=argparse.BooleanOptionalAction, default=True)
    arguments = vars(parser.parse_args())
    try:
        model = angioray.train(**arguments)
    except angioray.AngiorayError as error:
        print(error, file=sys.stderr)
        return 2
    print(model.path, model.model_id, model.card.validation)
    return 0


if __name__ == "__main__":
    sys.exit(main())
