"""A user's empty environment, and stand-ins on loopback for PyPI and PyTorch's index."""

import json
import os
import subprocess
import sys

from making import Draft, tool

from wheelmatrix.toolchain import toolchain

PYTHON = "{}.{}".format(*sys.version_info)


def _torch(version, cuda):
    files = {"torch/version.py": f"cuda: str = {cuda!r}\n".encode()}
    return Draft.new(files, name="torch", version=version)


def write_stand_ins(root):
    """PyPI has the newest torch, of another line, and strangers' packages with our names."""
    indexes = {
        "pypi": [
            _torch("2.13.0", "13.0"),
            _torch("2.99.0", "13.0"),
            Draft.new(name="torchvision", version="9", metadata="Requires-Dist: torch==2.99.0\n"),
            *(Draft.new(name=name, version="99") for name in ("cclabel", "pterun_cuda", "demo")),
            *(Draft.new(name=name, version="99") for name in ("numpy", "nvidia_cublas_cu12")),
            Draft.new(name="nvidia_cublas", version="13"),
            *(Draft.new(name="pterun", version=version) for version in ("0.1.0+zz", "99")),
            Draft.new(name="helper", version="1.0+zz"),
        ],
        "pytorch/cpu": [_torch("2.13.0+cpu", None)],
        "pytorch/cu126": [
            *(_torch(f"{version}+cu126", "12.6") for version in ("2.12.0", "2.12.1", "2.13.0")),
            Draft.new(
                name="torchvision", version="1+cu126", metadata="Requires-Dist: torch==2.12.0\n"
            ),
        ],
    }
    for index, drafts in indexes.items():
        (root / index).mkdir(parents=True, exist_ok=True)
        for draft in drafts:
            draft.save(root / index / draft.stem.split("-")[0].replace("_", "-"))


class User:
    def __init__(self, site, home):
        write_stand_ins(site.root)
        self._site, self._venv = site, home / "venv"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self._venv], check=True)
        self._environment = {
            "HOME": str(home),
            "PATH": os.pathsep.join([str(self._venv / "bin"), os.defpath]),
            "PYTHONPATH": os.pathsep.join(sys.path),
            "PYTHONPYCACHEPREFIX": str(home.parent / "bytecode"),
            "VIRTUAL_ENV": str(self._venv),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
            "PIP_INDEX_URL": f"{site.url}/pypi",
            "UV": str(tool("UV")),
            "UV_INDEX_URL": f"{site.url}/pypi",
            "UV_NO_CONFIG": "1",
        }

    def types(self, commands, status=0):
        """What a shell prints on stdout, or on stderr if it is meant to fail."""
        commands = commands.replace(toolchain().pytorch_index, f"{self._site.url}/pytorch")
        assert "https:" not in commands
        programs = 'pip() { python -m pip "$@"; }; uv() { "$UV" "$@"; }'
        result = subprocess.run(
            ["sh", "-ec", f"{programs}\n{commands}"],
            env=self._environment,
            capture_output=True,
            text=True,
        )
        assert result.returncode == status, result.stderr
        return result.stderr if status else result.stdout

    @property
    def has(self):
        folders = self._venv.glob("lib/*/site-packages/*.dist-info")
        return {folder.name.removesuffix(".dist-info") for folder in folders}

    def source_of(self, project):
        (record,) = self._venv.glob(f"lib/*/site-packages/{project}-*.dist-info/direct_url.json")
        return json.loads(record.read_text())["url"]
