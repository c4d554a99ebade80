#!/usr/bin/env python3
"""Builds one cell and one sm of each package, and prints what became of it. Needs wheelmatrix."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from wheelmatrix.package import Package, read_packages
from wheelmatrix.settings import read_settings

TORCH, PYTHON, SM = "2.13", "3.11", "8.0"
X86, ARM = "linux", "linux_aarch64"
MACHINES = {X86: "linux_x86_64", ARM: "linux_aarch64"}
COLUMNS = "Package", "Recipe", "x86-64", "Arm", "Gate", "Imported on x86-64"


def wheelmatrix(*arguments: str | Path) -> Any:
    command = [sys.executable, "-m", "wheelmatrix", *arguments, "--format=json"]
    result = subprocess.run(command, stdout=subprocess.PIPE)
    return json.loads(result.stdout) if result.stdout else sys.exit(result.returncode)


def cell_of(package: Package) -> list[str]:
    stack = [f"--torch={TORCH}", "--cuda=13.0"] if package.has_cuda else []
    return [f"--package={package.name}", f"--python={PYTHON}", *stack]


def compiles_sample(package: Package, platform: str) -> str:
    (cell,) = wheelmatrix("plan", *cell_of(package), f"--platform={platform}")
    name, version, python, *_ = cell["wheel"].split("-")
    machine = MACHINES[platform]
    target = f"//wheels:{name}_{version.partition('+')[2]}_{python}_{machine}_modules"
    options = "--output_groups=sample", f"--platforms=@pterun//platforms:{machine}"
    fails = subprocess.call(["./bazelw", "build", *options, target], stdout=sys.stderr)
    return "a source does not compile" if fails else "one source of each kind"


def sampled(package: Package, on_arm: bool) -> list[str]:
    if not (package.recipe and package.recipe.is_fast):
        return ["not tried: its own build cannot be run in part", "needs an Arm worker", "", ""]
    x86 = compiles_sample(package, X86)
    return [x86, compiles_sample(package, ARM) if on_arm else "not tried", "", ""]


def built(outcome: dict[str, str]) -> str:
    words = {"elsewhere": "needs an Arm worker", "failed": f"no: {outcome['reason']}"}
    return words.get(outcome["status"], "yes")


def imported(report: dict[str, Any]) -> str:
    problems = [
        f["message"] for f in report["faults"] + report["unchecked"] if f["check"] == "import"
    ]
    return f"no: {problems[0]}" if problems else "yes"


def names_in(text: str) -> set[str]:
    return set(map(canonicalize_name, text.split(",")))


def rows(
    packages: list[Package], samples: set[str], on_arm: set[str], out: Path
) -> list[list[str]]:
    found, to_import = {}, {}
    for package in packages:
        if canonicalize_name(package.name) in samples:
            found[package] = sampled(package, canonicalize_name(package.name) in on_arm)
            continue
        platforms = f"{X86},{ARM}" if canonicalize_name(package.name) in on_arm else X86
        options = f"--platform={platforms}", "--keep_going", f"--out={out}"
        outcomes = {o["platform"]: o for o in wheelmatrix("build", *cell_of(package), *options)}
        made = [each for each in outcomes.values() if built(each) == "yes"]
        refusals = [f"no: {each['reason']}" for each in made if each["status"] != "ok"]
        gate = refusals[0] if refusals else "yes" if made else ""
        arm = built(outcomes[ARM]) if ARM in outcomes else "not tried"
        found[package] = [built(outcomes[X86]), arm, gate, ""]
        if outcomes[X86] in made:
            to_import[package] = out / outcomes[X86]["wheel"]
    reports = (
        wheelmatrix("verify", "--import", "--packages=wheels", *to_import.values())
        if to_import
        else []
    )
    for package, report in zip(to_import, reports, strict=True):
        found[package][-1] = imported(report)
    return [
        [f"{p.name} {p.version}", "fast" if p.recipe and p.recipe.is_fast else "own", *columns]
        for p, columns in found.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--module", type=Path, default=Path(__file__).parent, metavar="DIR")
    parser.add_argument(
        "--sample",
        default="flash-attn,mmcv-full,natten,vllm",
        metavar="NAMES",
        help="of these, compile only one source of each kind (default: %(default)s)",
    )
    parser.add_argument("--arm", metavar="NAMES", help="build only these for Arm")
    parser.add_argument("--only", metavar="NAMES", help="leave the other packages out")
    options = parser.parse_args()
    os.chdir(options.module)
    packages = read_packages(Path("wheels"), read_settings(Path("wheels")))
    # A package with a list of its own may have no code for the usual sm.
    lists = (f"{p.name}={SM}" for p in packages if not p.x86_arch_lists)
    os.environ["WHEELMATRIX_ARCH_LIST"] = " ".join(lists)
    if options.only:
        packages = [p for p in packages if canonicalize_name(p.name) in names_in(options.only)]
    on_arm = names_in(",".join(p.name for p in packages) if options.arm is None else options.arm)
    with tempfile.TemporaryDirectory() as out:
        table = rows(packages, names_in(options.sample), on_arm, Path(out))
    for row in (COLUMNS, ["---"] * len(COLUMNS), *table):
        print("|", " | ".join(text.replace("|", "\\|") for text in row), "|")


if __name__ == "__main__":
    main()
