"""link_extension.py JOB.json: links a module for one Python."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from wheelmatrix.standalone.failure import explain


def _run(job: dict[str, Any], *command: str) -> None:
    result = subprocess.run(command, input="", capture_output=True, errors="replace")
    if result.returncode:
        sys.exit(explain(result.stdout + result.stderr, job["description"], job["repeat"]))
    sys.stderr.write(result.stderr)


def main(job_file: str) -> None:
    job = json.loads(Path(job_file).read_bytes())
    compiler = [job["compiler"], "-no-canonical-prefixes"]
    # In the order of the sources, which is that of their static constructors.
    inputs = [own if os.path.getsize(own) else shared for shared, own in job["objects"]]
    if job["device_link"]:
        _run(job, *job["device_link"], *inputs, "-o", linked := f"{job['out']}.dlink.o")
        inputs.append(linked)
    with tempfile.TemporaryDirectory() as scratch:
        # Empty libraries do as well as the real ones, since only their names are recorded.
        for name in job["needed"]:
            options = "-shared", "-nostdlib", f"-Wl,-soname,{name}"
            _run(job, *compiler, *options, "-xassembler", "-", "-o", f"{scratch}/{name}")
            inputs.append(f"{scratch}/{name}")
        _run(
            job,
            *compiler,
            "-shared",
            # Unlike a RUNPATH, an RPATH also serves what a library opens, as nvrtc its builtins.
            "-Wl,--gc-sections,--no-as-needed,--disable-new-dtags",
            *inputs,
            *job["flags"],
            *(f"-Wl,-rpath,{path}" for path in job["search_paths"]),
            "-o",
            job["out"],
        )


if __name__ == "__main__":
    main(sys.argv[1])
