"""Installs conda-forge packages with py-rattler.

Run it as a program, because rattler's threads can crash an interpreter that is exiting.
"""

import argparse
import asyncio
import importlib
import os
import sys
from pathlib import Path
from typing import Any


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix")
    parser.add_argument("subdir")
    parser.add_argument("specs", nargs="+")
    parser.add_argument("--channel", help="a mirror of conda-forge")
    parser.add_argument("--cache", type=Path, help="in place of rattler's own")
    parser.add_argument("--written-prefix", help="what the files get in place of the real one")
    parser.add_argument(
        "--choice",
        choices=["solved", "solved alone", "newest alone"],
        default="solved",
        help="alone is without dependencies",
    )
    return parser.parse_args()


async def _resolve(rattler: Any, args: argparse.Namespace) -> Any:
    channels, subdirs = [args.channel or "conda-forge"], [args.subdir, "noarch"]
    gateway = rattler.Gateway(cache_dir=args.cache and args.cache / "repodata")
    if args.choice != "newest alone":
        # Solving for the oldest supported machine gives every machine the same packages.
        machine = {"__unix": "0", "__linux": "4.18", "__glibc": "2.28"}
        virtual = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in ({"__win": "10"} if args.subdir == "win-64" else machine).items()
        ]
        solved = await rattler.solve(
            channels, args.specs, gateway, subdirs, virtual_packages=virtual
        )
        named = {spec.partition("=")[0] for spec in args.specs}
        return [each for each in solved if args.choice == "solved" or each.name.normalized in named]
    records = []
    for spec in args.specs:
        by_subdir = await gateway.query(channels, subdirs, [spec], recursive=False)
        if not (matches := [record for found in by_subdir for record in found]):
            raise LookupError(f"no package matches {spec} for {args.subdir}")
        records.append(max(matches, key=lambda record: (record.version, record.build_number)))
    return records


async def _install(args: argparse.Namespace) -> None:
    rattler = importlib.import_module("rattler")
    await rattler.install(
        await _resolve(rattler, args),
        args.prefix,
        cache_dir=args.cache and args.cache / "packages",
        platform=rattler.Subdir(args.subdir),
        execute_link_scripts=False,
        show_progress=False,
        alternative_target_prefix=args.written_prefix,
        # A new link changes a file's ctime, and Bazel 9 then fetches its other owners again.
        config=rattler.Config.from_toml("allow-hard-links = false"),
    )


if __name__ == "__main__":
    try:
        asyncio.run(_install(_parse()))
    except Exception as error:  # rattler's errors share no base class.
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
