"""zip_files.py OUT FILE...: keeps each file's path from the root of its repository."""

import re
import sys
import zipfile
from pathlib import Path


def main(out: str, *files: str) -> None:
    with zipfile.ZipFile(out, "w") as archive:
        for file in sorted(set(files)):
            entry = zipfile.ZipInfo(re.sub(r"^external/[^/]+/", "", file))
            archive.writestr(entry, Path(file).read_bytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
