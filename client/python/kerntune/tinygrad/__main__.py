"""Runs a tinygrad script on kerntune's kernels."""

import argparse
import runpy
import sys
from pathlib import Path

from .. import Error
from ._plugin import DEFAULT_FEWEST_STEPS, DEFAULT_SECONDS, install


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m kerntune.tinygrad", description=__doc__)
    add, mode = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    mode("--lookup", action="store_true", help="never wait for tuning; queue what is missing")
    mode("--capture", dest="output", metavar="FILE", help="only write the kernels to a .kern file")
    add("--seconds", type=float, default=DEFAULT_SECONDS, metavar="S", help="for each new kernel")
    add(
        "--fewest-steps",
        type=int,
        default=DEFAULT_FEWEST_STEPS,
        metavar="N",
        help="leave smaller kernels alone",
    )
    add("--always", action="store_true", help="use a right kernel even if it is slower")
    add("--quiet", action="store_true", help="print no summary")
    add("--server", metavar="ADDR", help="use this daemon")
    add("--db", metavar="PATH", help="use this database")
    add("--device", metavar="D", help="serve only this device, as in cpu:avx2 or cuda")
    add("--threads", type=int, metavar="N", help="that a CPU kernel may use")
    add("script", type=Path)
    add("arguments", nargs=argparse.REMAINDER, help="for the script").required = False
    options = vars(parser.parse_args())
    script, arguments = options.pop("script"), options.pop("arguments")
    if not script.is_file():
        parser.error(f"there is no script {script}")
    only_looks_up = options.pop("lookup")
    try:
        install(
            "capture" if options["output"] else "lookup" if only_looks_up else "tune", **options
        )
    except Error as error:
        parser.exit(2, f"error: {error}\n")
    sys.argv = [str(script), *arguments]
    sys.path[0] = str(script.resolve().parent)
    runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    main()
