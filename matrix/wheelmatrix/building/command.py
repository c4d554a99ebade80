"""`wheelmatrix build`: builds what this machine can of some wheels, and verifies them."""

import json
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from itertools import groupby
from pathlib import Path

from wheelmatrix.axes import LINUX
from wheelmatrix.building.own_build import BuildError
from wheelmatrix.building.with_bazel import build_with_bazel
from wheelmatrix.building.worker import build_here
from wheelmatrix.errors import MatrixError
from wheelmatrix.grid import Wheel
from wheelmatrix.reports import aligned
from wheelmatrix.settings import Settings
from wheelmatrix.standalone.failure import explain, first_error
from wheelmatrix.verify import Gate
from wheelmatrix.verify.machines import HOST

_PASSES = ("ok", "elsewhere")


@dataclass(frozen=True)
class Request:
    packages: Path
    settings: Settings
    out: Path
    keeps_going: bool
    # Whether this machine runs each package's own build, as a worker would.
    is_worker: bool
    bazel_options: Sequence[str]
    # The command's own options that choose no wheel, for repeating it.
    options: Sequence[str]


@dataclass
class Outcome:
    package: str
    platform: str
    cuda: str | None
    torch: str | None
    python: str | None
    target: str
    wheel: str
    recipe: str
    # ok, elsewhere, failed, refused or unchecked. The last two are the gate's.
    status: str
    reason: str | None
    repeat: str


def _outcome(wheel: Wheel, request: Request, status: str, reason: str | None = None) -> Outcome:
    cuda, torch, python = (
        str(v) if v else None for v in (wheel.cuda, wheel.built_torch, wheel.python)
    )
    is_own = wheel.is_own_build or request.is_worker
    return Outcome(
        *(
            wheel.package.name,
            wheel.platform.name,
            cuda,
            torch,
            python,
            wheel.target,
            wheel.filename,
        ),
        recipe="own" if is_own else "fast" if wheel.recipe else "wheel.bzl",
        status=status,
        reason=reason,
        repeat=_repeat(wheel, request),
    )


def _repeat(wheel: Wheel, request: Request) -> str:
    return shlex.join(["wheelmatrix", "build", *request.options, f"--target={wheel.target}"])


def _siblings_first(wheels: Sequence[Wheel]) -> Iterator[Wheel]:
    for wheel in wheels:
        yield from _siblings_first([each for each in wheel.build_siblings if each.recipe])
        yield wheel


def _here(wheels: Sequence[Wheel], request: Request) -> Iterator[tuple[Wheel, str | None]]:
    for wheel in dict.fromkeys(_siblings_first(wheels)):
        print(f"wheelmatrix: building {wheel.description}", file=sys.stderr, flush=True)
        try:
            build_here(wheel, request.settings, request.out, _repeat(wheel, request))
        except (BuildError, MatrixError) as error:
            output = str(error) if isinstance(error, BuildError) else f"error: {error}"
            print(explain(output, wheel.description, _repeat(wheel, request)), file=sys.stderr)
            yield wheel, first_error(output)
            if not request.keeps_going:
                return
        else:
            yield wheel, None


def _results(wheels: Sequence[Wheel], request: Request) -> Iterator[tuple[Wheel, str | None]]:
    if request.is_worker:
        yield from _here(wheels, request)
        return
    options = [*request.bazel_options, *["--keep_going"] * request.keeps_going]
    for _, group in groupby(sorted(wheels, key=lambda w: w.platform.name), lambda w: w.platform):
        results = list(build_with_bazel(list(group), request.packages, options, request.out))
        yield from results
        if not request.keeps_going and any(error for _, error in results):
            return


def build(wheels: Sequence[Wheel], request: Request, gate: Gate) -> list[Outcome]:
    def is_for_here(wheel: Wheel) -> bool:
        if request.is_worker:
            return (
                bool(wheel.recipe)
                and wheel.platform == HOST
                and (HOST == LINUX or bool(wheel.worker))
            )
        return not wheel.worker

    if not (own := list(filter(is_for_here, wheels))):
        raise MatrixError("none of those wheels is for this machine; `plan` names their workers")
    request.out.mkdir(parents=True, exist_ok=True)
    outcomes = {
        wheel: _outcome(wheel, request, "elsewhere", f"a {wheel.worker or LINUX} machine builds it")
        for wheel in wheels
    }
    outcomes |= {
        wheel: _outcome(wheel, request, "failed", "an earlier one failed") for wheel in own
    }
    for wheel, error in _results(own, request):
        outcomes[wheel] = _outcome(wheel, request, "failed" if error else "ok", error)
    built = [outcome for outcome in outcomes.values() if outcome.status == "ok"]
    reports = gate.verify_all([request.out / outcome.wheel for outcome in built])
    for outcome, report in zip(built, reports, strict=True):
        for finding in (report.faults or report.unchecked)[:1]:
            outcome.status = "refused" if report.faults else "unchecked"
            outcome.reason = " ".join(
                filter(None, [f"[{finding.check}]", finding.file, finding.message])
            )
    return list(outcomes.values())


def has_failed(outcomes: Sequence[Outcome]) -> bool:
    return any(outcome.status not in _PASSES for outcome in outcomes)


def as_json(outcomes: Sequence[Outcome]) -> str:
    return json.dumps(list(map(asdict, outcomes)), indent=2)


def as_table(outcomes: Sequence[Outcome]) -> str:
    rows = [["package", "platform", "CUDA", "torch", "Python", "status", ""]]
    for each in outcomes:
        # A reason holds a stranger's text.
        reason = "".join(filter(str.isprintable, each.reason or ""))
        axes = (value or "-" for value in (each.cuda, each.torch, each.python))
        rows.append([each.package, each.platform, *axes, each.status, reason])
    failed = {each.package: each for each in reversed(outcomes) if each.status not in _PASSES}
    return "\n".join(
        [*aligned(rows), *(f"To repeat one: {each.repeat}" for each in failed.values())]
    )
