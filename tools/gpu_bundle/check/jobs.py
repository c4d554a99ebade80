"""Workers in processes of their own, so that a crash or a hang costs one case."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tools.gpu_bundle.check import results
from tools.gpu_bundle.check.results import GRACE_SECONDS, Result, Task


@dataclass
class Job:
    task: Task
    stem: Path  # Of its files.
    environment: Mapping[str, str]
    launcher: Sequence[str] = ()
    results: list[Result] = field(default_factory=list)
    # Why it failed outside any case.
    problem: str = ""
    has_finished: bool = False
    seconds: float = 0
    _process: subprocess.Popen[bytes] | None = None
    _started: float = 0

    def log(self) -> str:
        path = Path(f"{self.stem}.log")
        return path.read_text(errors="replace") if path.exists() else ""

    def start(self) -> None:
        self.task.results = f"{self.stem}.json"
        Path(self.task.results).touch()
        worker = [sys.executable, "-u", "-X", "faulthandler", "-m", f"{__package__}.worker"]
        self._started = time.time()
        with open(f"{self.stem}.log", "a") as log:
            self._process = subprocess.Popen(
                [*self.launcher, *worker, json.dumps(asdict(self.task))],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.stem.parent,
                env=self.environment,
                start_new_session=True,
            )

    def kill(self) -> None:
        """With all that the worker has started."""
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            # A process that is stuck in the driver does not end.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
            self._process = None

    def is_running(self) -> bool:
        """Starts the worker again after a case that has crashed."""
        assert self._process
        status = self._process.poll()
        if status is None and time.time() < self.task.deadline + GRACE_SECONDS:
            return True
        self.kill()
        self.seconds += time.time() - self._started
        self.results = results.read(Path(self.task.results))
        last = self.results[-1] if len(self.results) > self.task.first else None
        if last and last.state == "crashed":
            if status is None and not last.message:
                self.results.pop()
                return False
            return self._go_on_after(last, status)
        if status:
            self.problem = f"it ended with status {status}: {self.log()[-300:]}"
        self.has_finished = status is not None and (not last or last.position + 1 == last.total)
        return False

    def _go_on_after(self, crashed: Result, status: int | None) -> bool:
        crashed.message = crashed.message or f"it hung, or its process ended (status {status})"
        with open(self.task.results, "a") as file:
            print(json.dumps(asdict(crashed)), file=file)
        self.task.first = crashed.position + 1
        self.task.crashed_groups.append(crashed.group)
        self.has_finished = self.task.first == crashed.total
        if self.has_finished or time.time() > self.task.deadline:
            return False
        self.start()
        return True


def run(jobs: Sequence[Job], at_once: int, seconds: float) -> None:
    deadline = time.time() + max(seconds - GRACE_SECONDS, seconds / 2)
    waiting, running = list(jobs), list[Job]()
    try:
        while running or (waiting and time.time() < deadline):
            if waiting and len(running) < at_once and time.time() < deadline:
                running.append(job := waiting.pop(0))
                job.task.deadline = deadline
                job.task.patience = job.task.patience or max(seconds / 2, 60)
                job.start()
            time.sleep(0.02)
            running = [job for job in running if job.is_running()]
    finally:
        for job in running:
            job.kill()
