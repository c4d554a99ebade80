"""A copy of this checkout, with an output base of its own."""

import hashlib
import json
import shutil
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.bootstrap.steps import SetupError, run
from tools.bootstrap.workspace import ROOT


@dataclass(frozen=True)
class Build:
    seconds: float
    # How many actions each runner took, but for Bazel's own: links and written files.
    runners: dict[str, int]
    # Each wheel's sha256, by its path under bazel-bin.
    wheels: dict[str, str]

    def __str__(self) -> str:
        runners = ", ".join(f"{count} {name}" for name, count in self.runners.items())
        return f"{self.seconds:.0f} s, {len(set(self.wheels.values()))} wheels; actions: {runners}"


class Checkout:
    def __init__(self, folder: Path) -> None:
        self.path, self._output_base = folder / "checkout", folder / "output"
        names = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).split("\0")
        for name in filter(lambda name: (ROOT / name).is_file(), names):
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, self.path / name)

    def bazel(self, *arguments: str) -> None:
        # A cache that the user's own settings name would spoil the count.
        startup = f"--output_base={self._output_base}", "--nohome_rc", "--nosystem_rc"
        result = subprocess.run(
            ["./bazelw", *startup, *arguments], cwd=self.path, capture_output=True, errors="replace"
        )
        if result.returncode:
            raise SetupError(f"bazel {' '.join(arguments)} failed:\n{result.stderr[-3000:]}")

    def build(self, arguments: Sequence[str]) -> Build:
        """Tools are fetched first, and are left out of the time."""
        self.bazel("build", "--nobuild", *(a for a in arguments if "remote" not in a))
        events, start = self._output_base.with_name("events.json"), time.monotonic()
        options = f"--build_event_json_file={events}", r"--remote_download_regex=.*\.whl"
        self.bazel("build", *options, *arguments)
        seconds = time.monotonic() - start
        metrics = next(
            e["buildMetrics"]
            for e in map(json.loads, events.read_text().splitlines())
            if "buildMetrics" in e
        )
        counts = {r["name"]: r.get("count", 0) for r in metrics["actionSummary"]["runnerCount"]}
        outputs = (self.path / "bazel-bin").resolve()
        wheels = {
            str(path.relative_to(outputs)): hashlib.sha256(path.read_bytes()).hexdigest()
            for path in outputs.glob("wheels/**/*.whl")
            if ".runfiles" not in str(path)
        }
        return Build(
            seconds, {k: n for k, n in counts.items() if k not in ("total", "internal")}, wheels
        )

    def close(self) -> None:
        """Bazel's outputs are read-only, so it has to remove them itself."""
        self.bazel("clean", "--expunge")
