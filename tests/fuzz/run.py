"""Runs the fuzzer on a corpus that starts as the test programs. Arguments go to libFuzzer."""

import os
import shutil
import sys
from pathlib import Path

fuzzer, *options = sys.argv[1:]
# The corpus lasts from one run to the next, and findings land beside it.
folder = Path(os.environ.get("PTERUN_FUZZ_FOLDER") or os.environ["TEST_UNDECLARED_OUTPUTS_DIR"])
(corpus := folder / "corpus").mkdir(parents=True, exist_ok=True)
for seed in Path("tests/fixtures").glob("*/*.*pt[ed]"):
    shutil.copyfile(seed, corpus / seed.name)
defaults = ["-max_len=60000", "-timeout=30", "-verbosity=0", "-print_final_stats=1"]
# Or the few large seeds would take most of the time. It makes a run depend on the clock.
defaults += ["-entropic_scale_per_exec_time=1"] if "PTERUN_FUZZ_FOLDER" in os.environ else []
os.execv(fuzzer, [fuzzer, *defaults, f"-artifact_prefix={folder}/", *options, corpus])
