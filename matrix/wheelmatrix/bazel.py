"""What the repository rule runs: prints the wheels of a packages folder for wheel_matrix()."""

import json
import sys
from pathlib import Path

from wheelmatrix.errors import MatrixError
from wheelmatrix.grid import Wheel, expand, wheels_to_build
from wheelmatrix.package import read_packages
from wheelmatrix.settings import read_settings


def _describe(wheel: Wheel) -> dict[str, object]:
    return {
        "abi_tag": wheel.abi_tag,
        "arch_list": list(map(str, wheel.arch_list)),
        "cuda": wheel.cuda and str(wheel.cuda),
        "distribution": wheel.distribution,
        "filename": wheel.filename,
        "folder": wheel.package.path.parent.name,
        "platform": wheel.platform.bazel_name,
        "platform_tag": wheel.platform.wheel_tag,
        "python": wheel.python and str(wheel.python),
        "python_tag": wheel.python_tag,
        "target": wheel.target,
        "torch": wheel.torch and str(wheel.torch),
        "version": str(wheel.version),
    }


def main(folder: Path) -> None:
    try:
        settings = read_settings(folder)
        packages = read_packages(folder, settings)
    except MatrixError as error:
        sys.exit(str(error))
    wheels = []
    for package in packages:
        cells = expand(package, settings)
        for wheel in wheels_to_build(cells):
            # The same in all of a package's wheels, since installers assume so.
            floor = min(cell.python for cell in cells if cell.wheel)
            wheels.append({**_describe(wheel), "min_python": str(floor)})
    print(json.dumps(wheels))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
