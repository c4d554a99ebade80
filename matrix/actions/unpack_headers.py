"""unpack_headers.py FOLDER ARCHIVE...: what a compiler may read of wheels and conda packages."""

import re
import sys
import tarfile
import zipfile
from pathlib import Path

# Some libraries, such as Eigen, have headers without a suffix.
_HEADER = re.compile(r"(.*/)?include/.*|.*\.(c?u?h|hh|hpp|hxx|inc|inl|ipp|tpp|def)")


def main(folder: str, *archives: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path in archives:
        if path.endswith(".whl"):
            with zipfile.ZipFile(path) as wheel:
                wheel.extractall(
                    folder, [name for name in wheel.namelist() if _HEADER.fullmatch(name)]
                )
            continue
        with tarfile.open(path) as prefix:
            headers = [
                each for each in prefix if each.isfile() and each.name.startswith("include/")
            ]
            prefix.extractall(folder, headers, filter="data")


if __name__ == "__main__":
    main(*sys.argv[1:])
