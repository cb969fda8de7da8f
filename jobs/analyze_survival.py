"""Fit a Cox model of a cohort's vessel measures."""

import argparse
import sys

import angioray


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", help="URL of the results folder")
    parser.add_argument("--clinical", required=True, action="append", help="URL of a clinical file")
    parser.add_argument("--out", required=True, help="URL of the folder for tables and plots")
    parser.add_argument("--feature", dest="features", action="append", default=[])
    parser.add_argument("--adjust", action="append", default=[])
    parser.add_argument("--endpoint", default="OS")
    parser.add_argument("--bootstrap", type=int, default=0)
    arguments = vars(parser.parse_args())
    try:
        fitted = angioray.survival(**arguments)
    except angioray.AngiorayError as error:
        print(error, file=sys.stderr)
        return 2
    print(fitted.cox.to_string(index=False), *fitted.warnings, sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
