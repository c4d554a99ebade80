"""Real wheels and real binaries, to be broken in one way each."""

import base64
import hashlib
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

TAGS = {
    "linux_x86_64": "manylinux_2_28_x86_64",
    "linux_aarch64": "manylinux_2_28_aarch64",
    "windows_x86_64": "win_amd64",
}
X86, ARM, WINDOWS = TAGS
BESIDE = "-Wl,-rpath,$ORIGIN"
CALLER = "int answer(); int twice() { return 2 * answer(); }"
PACKAGES = Path("wheels").absolute()


def tool(name, platform=None):
    return Path(os.environ[f"{name}_{platform}".upper() if platform else name]).resolve()


def built(platform, start):
    (path,) = tool("dist", platform).glob(f"{start}*.whl")
    return path


def library(folder, name, source="int answer() { return 42; }", *flags, platform=X86):
    """Its bytes. It is also left in the folder, for others to link against."""
    command = [tool("compiler", platform), "-shared", "-fPIC", "-xc++", "-", "-xnone", "-o", name]
    command += ["-L.", "-Wl,--as-needed", *flags, *(["-static"] if platform == WINDOWS else [])]
    subprocess.run(command, input=source, text=True, cwd=folder, check=True)
    return (folder / name).read_bytes()


def program(folder, name, *flags, source="int main() {}", platform=X86):
    command = [tool("compiler", platform), "-xc++", "-", "-xnone", "-o", name, "-L."]
    command += ["-Wl,--as-needed", *flags]
    subprocess.run(command, input=source, text=True, cwd=folder, check=True)
    return (folder / name).read_bytes()


def module(folder, name="_c", source="", *flags, platform=X86):
    """An extension, as far as its symbols go."""
    source = f'extern "C" void* PyInit_{name}() {{ return 0; }}\n{source}'
    return library(folder, file_name(name, platform), source, *flags, platform=platform)


def loader_error(draft, path, folder):
    """What this machine's own loader says to a file of the wheel, if anything."""
    with zipfile.ZipFile(draft.save(folder)) as archive:
        archive.extractall(site := tempfile.mkdtemp(dir=folder))
    code = "import ctypes, sys; ctypes.CDLL(sys.argv[1])"
    command = [sys.executable, "-I", "-S", "-c", code, f"{site}/{path}"]
    return subprocess.run(command, capture_output=True, text=True).stderr


class Draft:
    """A wheel's files, but for RECORD."""

    def __init__(self, stem, tag, files):
        self.stem, self.tag, self.files = stem, tag, files
        self.executables = set()

    @classmethod
    def new(
        cls, files=None, platform=None, version="1.0", name="demo", metadata="", python="py3-none"
    ):
        tag = f"{python}-{TAGS.get(platform, platform or 'any')}"
        draft = cls(f"{name}-{version}", tag, {f"{name}/__init__.py": b"", **(files or {})})
        header = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        wheel = f"Wheel-Version: 1.0\nRoot-Is-Purelib: {str(not platform).lower()}\nTag: {tag}\n"
        draft.files |= {draft.info("METADATA"): (header + metadata).encode()}
        draft.files |= {draft.info("WHEEL"): wheel.encode()}
        return draft

    @classmethod
    def of(cls, path):
        name, version, tag = path.stem.split("-", 2)
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/RECORD")]
            return cls(f"{name}-{version}", tag, {name: archive.read(name) for name in names})

    def info(self, name):
        return f"{self.stem}.dist-info/{name}"

    def edit(self, name, old, new):
        assert old.encode() in self.files[self.info(name)]
        self.files[self.info(name)] = self.files[self.info(name)].replace(
            old.encode(), new.encode()
        )
        return self

    def relabel(self, old, new):
        """Changes its version wherever that stands."""
        self.edit("METADATA", old, new)
        self.files = {name.replace(old, new): data for name, data in self.files.items()}
        self.stem = self.stem.replace(old, new)
        return self

    def record(self):
        def row(name, data):
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
            return f"{name},sha256={digest},{len(data)}\n"

        return "".join(row(*file) for file in self.files.items()) + f"{self.info('RECORD')},,\n"

    def save(self, folder, record=None, name=None):
        folder.mkdir(exist_ok=True)
        path = folder / (name or f"{self.stem}-{self.tag}.whl")
        with zipfile.ZipFile(path, "w") as archive:
            for member, data in {
                **self.files,
                self.info("RECORD"): record or self.record(),
            }.items():
                entry = zipfile.ZipInfo(member)
                entry.external_attr = (0o100755 if member in self.executables else 0o100644) << 16
                archive.writestr(entry, data, zipfile.ZIP_DEFLATED, 1)
        return path


def file_name(stem, platform):
    return f"{stem}.dll" if platform == WINDOWS else f"lib{stem}.so"


def holding(folder, source="int answer() { return 42; }", *flags, platform=X86, **options):
    name = file_name("demo", platform)
    files = {f"demo/{name}": library(folder, name, source, *flags, platform=platform)}
    return Draft.new(files, options.pop("tag", platform), **options)


def torch_with(libraries, platform, version="2.13.0", cuda="13.0"):
    files = {f"torch/lib/{name}": data for name, data in libraries.items()}
    files["torch/version.py"] = f"cuda: Optional[str] = {cuda!r}\n".encode()
    return Draft.new(files, platform, version, "torch", python="cp311-cp311")
