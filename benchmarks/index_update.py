"""Times `wheelmatrix index` as it adds one wheel to the index of a large farm.

    python benchmarks/index_update.py [--wheels 15000]      # beside wheelmatrix

The farm is made of extensions that link torch, each with a package file and a wheel for every
cell. Those wheels are stored elsewhere, so only their catalog has to be made up.
"""

import argparse
import hashlib
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from wheel.wheelfile import WheelFile

from wheelmatrix.axes import minor
from wheelmatrix.gpus import DeviceCode
from wheelmatrix.grid import Wheel, expand
from wheelmatrix.package import read_package
from wheelmatrix.publish.catalog import FILE, Catalog, Entry
from wheelmatrix.settings import read_settings

PACKAGE = """name: {}
version: 1.0
links_torch: true
build_matrix:
  platforms: [linux, windows, linux_aarch64]
"""


def made_up(wheel: Wheel) -> Entry:
    assert wheel.torch
    digest, pin = hashlib.sha256(wheel.filename.encode()).hexdigest(), f"=={minor(wheel.torch)}.*"
    return Entry(
        sha256=digest,
        size=100 << 20,
        metadata_sha256=digest,
        requires_python=">=3.10",
        requires_torch=pin,
        summary="An extension",
        is_planned=True,
        requires=[f"torch{pin}", "numpy"],
        device_code=str(DeviceCode.of_list(wheel.arch_list)),
        stored_at=f"https://example.com/releases/download/{wheel.package.name}/",
    )


def write_farm(folder: Path, count: int) -> None:
    catalog, settings = Catalog(), read_settings()
    for number in itertools.count():
        if len(catalog.wheels) >= count:
            break
        (path := folder / "wheels" / f"farm{number}" / "package.yml").parent.mkdir(parents=True)
        path.write_text(PACKAGE.format(path.parent.name))
        cells = expand(read_package(path, settings), settings)
        catalog.wheels |= {cell.wheel.filename: made_up(cell.wheel) for cell in cells if cell.wheel}
    (folder / "site").mkdir()
    (folder / "site" / FILE).write_text(catalog.dump())
    print(f"{len(catalog.wheels)} wheels of {number} packages")


def time_update(folder: Path, version: int, label: str) -> None:
    path, info = folder / f"tool-{version}-py3-none-any.whl", f"tool-{version}.dist-info"
    with WheelFile(path, "w") as wheel:
        wheel.writestr("tool.py", "")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: tool\nVersion: {version}")
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any"
        )
    command = [sys.executable, "-m", "wheelmatrix", "index", path.name, "site", "--packages=wheels"]
    start, before = time.perf_counter(), os.times()
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    print(f"{label}: {time.perf_counter() - start:.1f} s, {cpu:.1f} s of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wheels", type=int, default=15_000)
    with tempfile.TemporaryDirectory() as name:
        write_farm(folder := Path(name), parser.parse_args().wheels)
        time_update(folder, 1, "writing every page")
        time_update(folder, 2, "adding a wheel")
        sizes = {path: path.stat().st_size / 1e6 for path in (folder / "site").rglob("*.*")}
        finder, catalog = (sizes[folder / "site" / file] for file in ("index.html", FILE))
        print(f"{sum(sizes.values()):.0f} MB in all; finder {finder:.1f}, catalog {catalog:.1f}")


if __name__ == "__main__":
    main()
