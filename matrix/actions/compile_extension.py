"""compile_extension.py STAGE JOB.json: one of the three actions that a source goes through.

any_torch    compiles it, if it needs neither torch nor Python
any_python   compiles it, or else its device code, if that needs no Python
one_python   compiles what is left

Each takes over the work of the one before where the inputs prove it equal. Whatever goes wrong in
a short cut, the last one runs the plain command, and reports that one's errors.
"""

import contextlib
import gc
import hashlib
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from compile_job import Job
from pruned_compile import FAILED, compile_pruned, compile_pruned_or_not
from steps import Preprocessed, StepError, Steps
from without_python import WithoutPython

Notes = dict[str, Any]

# As they are mangled in the name of a kernel that was instantiated for them.
_PYTHON_TYPES = re.compile(r"8pybind11|7_object|11_typeobject|\d_?Py[A-Z]")


def _fingerprint(job: Job, texts: list[Preprocessed]) -> str:
    """Of all that the compiler proper is given."""
    options = [word for word in job.command if word not in (*job.for_torch, "-isystem")]
    digest = hashlib.sha256(json.dumps(options).encode())
    for each in texts:
        digest.update(each.text.replace(str(job.work), "").encode("latin-1") + b"\0")
    return digest.hexdigest()


def _for_any_python(job: Job, earlier: Notes, wants_device_code: bool) -> Notes:
    source = WithoutPython(job, job.work / "stubs")
    if not source.command:
        return {}
    steps = Steps(source.command, job.work / "steps", job.out)
    texts = steps.preprocess()
    needed_by = source.needed_by(each.text for each in texts)
    if needed_by == "nothing":
        fingerprint = _fingerprint(job, texts)
        if job.earlier_out and fingerprint == earlier.get("object"):
            shutil.copyfile(job.earlier_out, job.out)
            return {"object": fingerprint, "is_for_any_torch": True}
        pruned = compile_pruned_or_not(job, steps, texts)
        sys.stderr.write(steps.warnings)
        return {"object": fingerprint, "pruned": pruned}
    if needed_by == "host" and wants_device_code and job.source.endswith(".cu"):
        steps = Steps(job.with_python(job.pythons[0]), job.work / "steps", job.out)
        steps.leave_out_the_host()
        compile_pruned_or_not(job, steps, steps.preprocess())
        if not _PYTHON_TYPES.search(steps.ptx()):
            return {"device_code": steps.device_code()}
    return {}


def _take_short_cuts(job: Job, device_code: dict[str, str] | None) -> Notes:
    steps = Steps(job.with_python(job.pythons[0]), job.work / "steps", job.out)
    if device_code:
        steps.take_device_code(device_code)
    pruned = compile_pruned(job, steps, steps.preprocess())
    sys.stderr.write(steps.warnings)
    return {"pruned": pruned}


def _for_one_python(job: Job, earlier: Notes) -> Notes:
    if "object" in earlier:
        return {}
    if may_prune := job.share and (job.torch or "device_code" in earlier):
        with contextlib.suppress(StepError):
            return _take_short_cuts(job, earlier.get("device_code"))
    command = [*job.with_python(job.pythons[0]), "-o", job.out]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if result.returncode:
        job.fail(result.stdout.decode(errors="replace"))
    sys.stderr.buffer.write(result.stdout)
    return {"pruned": FAILED if may_prune else "not"}


def main(stage: str, job_file: str) -> None:
    # Pruning makes millions of objects, and no cycles.
    gc.disable()
    job = Job.read(job_file)
    earlier = json.loads(Path(job.earlier_notes).read_bytes()) if job.earlier_notes else {}
    notes: Notes = {}
    Path(job.out).write_bytes(b"")
    try:
        if stage == "one_python":
            notes = _for_one_python(job, earlier)
        elif job.share:
            with contextlib.suppress(StepError):
                notes = _for_any_python(
                    job, earlier, stage == "any_python" and len(job.pythons) > 1
                )
    finally:
        shutil.rmtree(job.work, ignore_errors=True)
    if job.notes:
        if "object" not in notes and stage != "one_python":
            Path(job.out).write_bytes(b"")
        Path(job.notes).write_text(json.dumps(notes))


if __name__ == "__main__":
    main(*sys.argv[1:])
