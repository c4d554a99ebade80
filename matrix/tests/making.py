"""Sources to fetch."""

import hashlib
import io
import subprocess
import tarfile

EXTENSION = "extensions:\n  demo._C:\n    sources: [a.cu]\n"
FOLDER = "source:\n  folder: src\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())
    return folder


def read(folder):
    files = filter(lambda path: path.is_file(), folder.rglob("*"))
    return {str(path.relative_to(folder)): path.read_bytes().decode() for path in files}


def sdist(files, top="demo-1.0/"):
    """Its bytes, and their hash."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            (member := tarfile.TarInfo(top + name)).size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return data.getvalue(), hashlib.sha256(data.getvalue()).hexdigest()


def publish(pypi, files):
    data, digest = sdist(files)
    pypi.pages["/simple/demo/"] = f'<a href="../../demo-1.0.tar.gz#sha256={digest}">sdist</a>'
    pypi.pages["/demo-1.0.tar.gz"] = data
    return digest


def commit(folder, files, tag):
    git = ["git", "-C", write(folder, files), "-c", "user.name=demo", "-c", "user.email="]
    for arguments in (["init"], ["add", "."], ["commit", "-m", tag], ["tag", tag]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
