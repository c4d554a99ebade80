"""Has Bazel build wheels, and reads from its events what became of each."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from wheelmatrix.errors import MatrixError
from wheelmatrix.grid import Wheel
from wheelmatrix.standalone.failure import MARK, first_error

# What Bazel puts before the words of a repository rule.
_PREAMBLE = re.compile(
    r"^.*?(no such package '[^']*': |Error in fail: |com\.google\.\S+Exception: )+", re.DOTALL
)


def _workspace(packages: Path) -> Path:
    for folder in (packages, *packages.parents):
        if (folder / "MODULE.bazel").exists():
            return folder
    raise MatrixError(f"{packages} lies in no Bazel module; `wheelmatrix init` makes one")


def _path(file: dict[str, str]) -> Path | None:
    parts = urlsplit(file.get("uri", ""))
    return Path(url2pathname(parts.path)) if parts.scheme == "file" else None


def _reason(event: dict[str, Any]) -> str:
    if action := event.get("action"):
        path = _path(action.get("stderr", {}))
        output = path.read_text("utf-8", "replace") if path and path.exists() else ""
        if MARK in output:
            return output.rpartition(MARK)[2].splitlines()[1].strip()
        return first_error(output or action.get("failureDetail", {}).get("message", ""))
    return " ".join(_PREAMBLE.sub("", event.get("aborted", {}).get("description", "")).split())


def _key(identifier: object) -> str:
    return json.dumps(identifier, sort_keys=True)


def failures_in(events: list[dict[str, Any]]) -> dict[str, str]:
    """By the name of each target that was asked for, the reason of one of its root causes."""
    by_id = {_key(event["id"]): event for event in events}
    reasons = {}
    for event in events:
        target = event["id"].get("targetCompleted") or event["id"].get("targetConfigured")
        if target and not event.get("completed", {}).get("success") and "configured" not in event:
            causes = (by_id.get(_key(child), {}) for child in event.get("children", []))
            reason = next(filter(None, map(_reason, causes)), "") or _reason(event)
            reasons[target["label"].rpartition(":")[2]] = reason
    return reasons


def build_with_bazel(
    wheels: Sequence[Wheel], packages: Path, options: Sequence[str], out: Path
) -> Iterator[tuple[Wheel, str | None]]:
    """For wheels of one platform. Copies them to `out`, and gives each one's error, if any."""
    root = _workspace(packages := packages.resolve())
    package = packages.relative_to(root).as_posix().removeprefix(".")
    program = root / "bazelw" if (root / "bazelw").exists() else "bazel"
    # Those of `bazel run` are for this program.
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "RUNFILES"))}
    with tempfile.TemporaryDirectory() as scratch:
        events, targets = Path(scratch, "events"), Path(scratch, "targets")
        targets.write_text("".join(f"//{package}:{wheel.target}.dist\n" for wheel in wheels))
        command = [str(program), "build", f"--target_pattern_file={targets}", *options]
        command += [f"--platforms=@pterun//platforms:{wheels[0].platform.bazel_name}"]
        command += [f"--build_event_json_file={events}", "--remote_download_outputs=toplevel"]
        try:
            subprocess.run(command, cwd=root, env=variables, stdout=sys.__stderr__)
        except OSError as error:
            raise MatrixError(f"cannot run {program}: {error.strerror}") from None
        lines = events.read_bytes().splitlines() if events.exists() else []
    parsed = list(map(json.loads, lines))
    failures = failures_in(parsed)
    # Of a failure before the targets were known, the most telling words first.
    said = [_reason(event) for event in parsed if "pattern" in event["id"]]
    said += [
        e["finished"].get("failureDetail", {}).get("message") for e in parsed if "finished" in e
    ]
    last_words = next(filter(None, said), "")
    done = {
        e["id"]["targetCompleted"]["label"] for e in parsed if e.get("completed", {}).get("success")
    }
    for wheel in wheels:
        name = f"{wheel.target}.dist"
        if any(label.endswith(f":{name}") for label in done):
            folders = (
                root / "bazel-bin" / package / f"{wheel.target}{end}" for end in (".dist", "_dist")
            )
            shutil.copyfile(
                next(filter(Path.exists, folders)) / wheel.filename, out / wheel.filename
            )
            yield wheel, None
        else:
            yield (
                wheel,
                failures.get(name) or " ".join(f"Bazel stopped before it. {last_words}".split()),
            )
