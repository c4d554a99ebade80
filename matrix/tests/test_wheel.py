"""The pure wheel."""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml


def test_its_command_plans_this_repositorys_packages(tmp_path):
    wheel = Path(os.environ["WHEEL"])
    assert wheel.name.endswith("-py3-none-any.whl")
    install = ["install", "--isolated", "--no-index", "--no-deps", f"--target={tmp_path}", wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    result = subprocess.run(
        [sys.executable, tmp_path / "bin" / "wheelmatrix", "plan", "--format=json"],
        env={"PYTHONPATH": f"{tmp_path}:{Path(yaml.__file__).parents[1]}"},
        capture_output=True,
        check=True,
    )
    built = [cell for cell in json.loads(result.stdout) if cell["status"] == "build"]
    assert sum(cell["package"] == "cclabel" for cell in built) == 583
    assert len({cell["wheel"] for cell in built if cell["package"] == "pterun"}) == 19
    assert len({cell["wheel"] for cell in built if cell["package"] == "pterun-cuda"}) == 6
