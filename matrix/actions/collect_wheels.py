"""Copies wheels into a folder: collect_wheels.py FOLDER [WHEEL FILE_WITH_ITS_NAME]..."""

import shutil
import sys
from pathlib import Path


def main(folder: Path, *pairs: Path) -> None:
    for wheel, name_file in zip(pairs[::2], pairs[1::2], strict=True):
        shutil.copyfile(wheel, folder / name_file.read_text().strip())


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
