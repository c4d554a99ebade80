"""Stand-in for the program that py_wheel runs: writes a reproducible wheel."""

import argparse
import re
from pathlib import Path

from wheelmatrix.standalone.wheel_writer import EXECUTABLE, PLAIN, write_wheel


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("name", "version", "python_tag", "abi", "platform"):
        parser.add_argument(f"--{name}", required=True)
    for name in ("out", "name_file", "input_file_list", "metadata_file"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    for name in ("description_file", "entry_points_file"):
        parser.add_argument(f"--{name}", type=Path)
    for name in ("strip_path_prefix", "extra_distinfo_file"):
        parser.add_argument(f"--{name}", action="append", default=[])
    return parser.parse_args()


def _payload(args: argparse.Namespace) -> dict[str, bytes]:
    files = {}
    for line in sorted(args.input_file_list.read_text().splitlines()):
        name, source = line.split(";")
        prefix = next((prefix for prefix in args.strip_path_prefix if name.startswith(prefix)), "")
        files[name.removeprefix(prefix).lstrip("/")] = Path(source).read_bytes()
    return files


def _dist_info(args: argparse.Namespace, tag: str) -> dict[str, bytes]:
    metadata = args.metadata_file.read_bytes() + f"Version: {args.version}\n\n".encode()
    wheel = (
        "Wheel-Version: 1.0\nGenerator: wheelmaker stand-in\n"
        f"Root-Is-Purelib: {str(args.platform == 'any').lower()}\nTag: {tag}\n"
    )
    description = args.description_file.read_bytes() if args.description_file else b""
    files = {"METADATA": metadata + description, "WHEEL": wheel.encode()}
    if args.entry_points_file:
        files["entry_points.txt"] = args.entry_points_file.read_bytes()
    for name, source in (entry.split(";") for entry in args.extra_distinfo_file):
        files[name] = Path(source).read_bytes()
    return files


def _mode(name: str, data: bytes) -> int:
    """Bazel does not track a file's mode, so the real program makes every file executable.

    This one does so for those that could be run.
    """
    can_run = data.startswith((b"#!", b"\x7fELF")) or ".data/scripts/" in name
    return EXECUTABLE if can_run else PLAIN


def main() -> None:
    args = _parse()
    stem = f"{re.sub(r'[-_.]+', '_', args.name).lower()}-{args.version}"
    tag = f"{args.python_tag}-{args.abi}-{args.platform}"
    files = _payload(args)
    files |= {f"{stem}.dist-info/{name}": data for name, data in _dist_info(args, tag).items()}
    with_modes = {name: (data, _mode(name, data)) for name, data in files.items()}
    write_wheel(args.out, with_modes, f"{stem}.dist-info/RECORD")
    args.name_file.write_text(f"{stem}-{tag}.whl")


if __name__ == "__main__":
    main()
