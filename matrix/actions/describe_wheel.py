"""describe_wheel.py WHEEL OUT CONTENTS.zip: gives a wheel of modules its package's other files.

py_wheel can write only a few fields of metadata, must know them before the source is fetched, and
keeps no file's mode. Of its fields, the version and the requirements are kept.
"""

import sys
import zipfile
from pathlib import Path

from wheelmatrix.standalone.wheel_writer import EXECUTABLE, PLAIN, write_wheel


def _merge(own: str, generated: str) -> str:
    fields, _, description = own.partition("\n\n")
    kept = ["Version:", "Requires-Dist:"]
    kept += [] if "\nRequires-Python:" in fields else ["Requires-Python:"]
    lines = [
        line for line in generated.partition("\n\n")[0].splitlines() if line.startswith(tuple(kept))
    ]
    return "\n".join([fields, *lines, "", description])


def _files(
    wheel: zipfile.ZipFile, contents: zipfile.ZipFile, info: str
) -> dict[str, tuple[bytes, int]]:
    """Each one's bytes and mode, without RECORD. `info` is the dist-info folder."""
    folders = {"payload": "", "data": info.removesuffix("dist-info/") + "data/", "dist-info": info}
    files = {}
    for entry in contents.infolist():
        top, _, name = entry.filename.partition("/")
        files[folders[top] + name] = contents.read(entry), entry.external_attr >> 16
    own_metadata = files[f"{info}METADATA"][0].decode()
    # What was built wins over a stale module in the source.
    for name in wheel.namelist():
        files[name] = wheel.read(name), PLAIN if name.startswith(info) else EXECUTABLE
    metadata = _merge(own_metadata, wheel.read(f"{info}METADATA").decode())
    files[f"{info}METADATA"] = metadata.encode(), PLAIN
    del files[f"{info}RECORD"]
    return files


def main(wheel: str, out: str, contents: str) -> None:
    with zipfile.ZipFile(wheel) as old, zipfile.ZipFile(contents) as added:
        (record_name,) = (name for name in old.namelist() if name.endswith(".dist-info/RECORD"))
        info = record_name.removesuffix("RECORD")
        files = _files(old, added, info)
    order = sorted(files, key=lambda name: (name.startswith(info), name))
    write_wheel(Path(out), {name: files[name] for name in order}, record_name)


if __name__ == "__main__":
    main(*sys.argv[1:])
