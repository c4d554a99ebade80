"""Runs a share of one part's cases. It exits early if the GPU may have become unusable."""

import faulthandler
import importlib
import json
import os
import re
import sys
import time
import traceback
from dataclasses import asdict
from pathlib import Path

import torch

from tools.gpu_bundle.check.cases import Case, Setup, UnavailableError, spoils_the_context
from tools.gpu_bundle.check.parts import PARTS
from tools.gpu_bundle.check.results import GRACE_SECONDS, Result, Task


def _cases(task: Task) -> list[Case]:
    module, function = PARTS[task.part].cases.split(".")
    make = getattr(importlib.import_module(f"tools.gpu_bundle.check.{module}"), function)
    cases = make(Setup(Path(task.data), task.device, task.torch_device))
    chosen = [case for case in cases if re.search(task.pattern, case.name)]
    return chosen[task.shard :: task.shards]


def _run(case: Case, result: Result) -> None:
    try:
        result.figures = case.run() or {}
        result.state = "passed"
    except UnavailableError as reason:
        result.state, result.message = "unavailable", str(reason)
    except Exception as error:
        print(f"-- {case.name}\n{traceback.format_exc()}")
        result.state = "crashed" if spoils_the_context(error) else "failed"
        result.message = f"{type(error).__name__}: {error}"


def work(task: Task) -> None:
    torch.set_grad_enabled(False)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    cases = _cases(task)
    with open(task.results, "a", buffering=1) as file:
        for position, case in list(enumerate(cases))[task.first :]:
            if time.time() > task.deadline and position > 0:
                return
            result = Result(position, len(cases), case.name, case.group or case.name, "crashed")
            if result.group in task.crashed_groups:
                result.state = "left out"
            else:
                print(json.dumps(asdict(result)), file=file)
                if "PTERUN_NAME_CASES" in os.environ:
                    print(f"-- {case.name}")
                # A launcher's child may outlive the launcher, so it does not count on being ended.
                left = task.deadline + GRACE_SECONDS + 2 - time.time()
                faulthandler.dump_traceback_later(max(min(task.patience, left), 1), exit=True)
                _run(case, result)
                faulthandler.cancel_dump_traceback_later()
            print(json.dumps(asdict(result)), file=file)
            if result.state == "crashed":
                os._exit(1)


if __name__ == "__main__":
    work(Task(**json.loads(sys.argv[1])))
