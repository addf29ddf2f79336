"""Opens the viewer: `python viewer/launch.py [FILE] [options]`. With no file it shows the sample beside this script."""

import sys
from pathlib import Path

from carl_taichi.cli import main

if __name__ == "__main__":
    arguments = sys.argv[1:]
    names_a_file = bool(arguments) and not arguments[0].startswith("-")
    sample = [] if names_a_file or "--play" in arguments else [str(Path(__file__).with_name("sample.npz"))]
    sys.exit(main(["view", *sample, *arguments]))
