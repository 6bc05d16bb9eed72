"""Time and measure trailmask. Run it on an otherwise idle machine."""

import argparse
from importlib import import_module
from pathlib import Path

PARTS = {
    "frames": "speed.frames",
    "interfaces": "speed.interfaces",
    "scaling": "speed.scaling",
    "peers": "peers.speed",
    "stacking": "stacking.beside_ccdproc",
    "night": "night.speed",
    "movers": "movers.speed",
    "accuracy": "accuracy.all_tables",
    "mover-depth": "movers.depth",
}
ON_REQUEST = {"hundred": "stacking.hundred"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"any of {', '.join(PARTS | ON_REQUEST)} (default: all but the last)"
    )
    parser.add_argument(
        "--sizes", nargs="+", choices=["1", "24", "61"], default=["1", "24", "61"], help="in MP"
    )
    parser.add_argument("--seed", type=int, default=7, help="draws other frames")
    parser.add_argument("--full", action="store_true", help="run every interface on all 81 frames, not on 9")
    parser.add_argument(
        "--paper-design", type=Path, help="an ONNX file of the paper's network, timed on 35 tiles"
    )
    parser.add_argument("--night-frames", type=int, default=200, help="each takes 100 MB of disk")
    parser.add_argument(
        "--series", nargs=2, action="append", metavar=("FOLDER", "RATE"), help="real frames for mover-depth"
    )
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS | ON_REQUEST):
        parser.error(f"there is no part {min(unknown)!r}")
    for part in options.parts or PARTS:
        module, function = (PARTS | ON_REQUEST)[part].split(".")
        print(f"\n== {part}", flush=True)
        getattr(import_module(module), function)(options)


if __name__ == "__main__":
    main()
