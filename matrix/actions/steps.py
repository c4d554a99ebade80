"""Runs a compiler one step at a time, so that what it preprocessed can be read and pruned."""

import hashlib
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

# What the host's last step includes from the steps for the GPUs.
_DEVICE_FILES = (".stub.c", ".fatbin.c")
_FOR_A_GPU = " -D__CUDA_ARCH__="


class StepError(Exception):
    """Its text is what the step printed."""


class Preprocessed(NamedTuple):
    path: Path
    text: str
    is_for_a_gpu: bool

    def replace_with(self, text: str) -> None:
        self.path.write_bytes(text.encode("latin-1"))


class Steps:
    def __init__(self, command: list[str], work: Path, out: str) -> None:
        """`command` ends with its source. Intermediate files go to `work`, which is emptied."""
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir(parents=True)
        self._work, self._environment, self.warnings = work, dict(os.environ), ""
        self._steps: list[str] = []
        if os.path.basename(command[0]) == "nvcc":
            # That option would take the intermediate files elsewhere.
            command = [word for word in command if word != "--objdir-as-tempdir"]
            self._ask_nvcc([*command, "--keep", f"--keep-dir={work}", "--dryrun", "-o", out])
        else:
            text = str(work / ("source.i" if command[-1].endswith(".c") else "source.ii"))
            self._steps.append(shlex.join([*command, "-E", "-o", text]))
            rest = ["-xcpp-output" if word == "-xc" else word for word in command[:-1]]
            self._steps.append(shlex.join([*rest, text, "-o", out]))

    def _ask_nvcc(self, command: list[str]) -> None:
        result = subprocess.run(command, capture_output=True)
        if result.returncode:
            raise StepError(os.fsdecode(result.stdout + result.stderr))
        for line in re.findall(r"^#\$ (.*)", os.fsdecode(result.stderr), re.MULTILINE):
            if variable := re.fullmatch(r"(\w+)=(.*)", line):
                self._environment[variable[1]] = variable[2]
            elif not line.startswith("rm "):
                self._steps.append(self._with_fixed_module_id(line, command))

    def _with_fixed_module_id(self, step: str, command: list[str]) -> str:
        """It is in the names that a file keeps to itself, and may else hold a process id."""
        if "--gen_module_id_file" not in step:
            return step
        words = shlex.split(step)
        path = Path(words[words.index("--module_id_file_name") + 1])
        names = [word for word in command if word.startswith("--orig_src_path_name=")]
        digest = hashlib.sha256(os.fsencode(" ".join([path.name, *names]))).hexdigest()
        path.write_text(f"_{digest[:8]}_4_f_cu_{digest[8:16]}")
        return step.replace("--gen_module_id_file", "")

    def _run(self, steps: Iterable[str]) -> None:
        for step in steps:
            result = subprocess.run(step, shell=True, env=self._environment, capture_output=True)
            said = (result.stdout + result.stderr).decode(errors="replace")
            if result.returncode:
                raise StepError(said or f"{step.split()[0]} ended with {result.returncode}")
            self.warnings += said

    def _preprocessors(self) -> dict[str, Path]:
        words = {step: shlex.split(step) for step in self._steps}
        return {step: Path(each[-1]) for step, each in words.items() if "-E" in each}

    def _hosts_steps(self) -> list[str]:
        first = [step for step in self._preprocessors() if _FOR_A_GPU not in step]
        return [*first, *(s for s in self._steps if s.startswith("cudafe++")), self._steps[-1]]

    def leave_out_the_host(self) -> None:
        hosts = self._hosts_steps()
        self._steps = [step for step in self._steps if step not in hosts]

    def take_device_code(self, files: dict[str, str]) -> None:
        """Leaves only the host's steps. `files` are from device_code()."""
        for name, text in files.items():
            (self._work / name).write_text(text, "latin-1")
        self._steps = self._hosts_steps()

    def device_code(self) -> dict[str, str]:
        paths = (path for path in sorted(self._work.iterdir()) if path.name.endswith(_DEVICE_FILES))
        return {path.name: path.read_text("latin-1") for path in paths}

    def ptx(self) -> str:
        return "".join(path.read_text("latin-1") for path in self._work.glob("*.ptx"))

    def preprocess(self) -> list[Preprocessed]:
        """The text for the host, and that for each GPU."""
        self._run(files := self._preprocessors())
        return [
            Preprocessed(path, path.read_bytes().decode("latin-1"), _FOR_A_GPU in step)
            for step, path in files.items()
        ]

    def compile(self, only_for_the_host: bool = False) -> None:
        """After preprocess()."""
        done = self._preprocessors()
        steps = self._hosts_steps() if only_for_the_host else self._steps
        self._run(step for step in steps if step not in done)
