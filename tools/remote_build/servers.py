"""Real servers on loopback. Neither asks for credentials, so neither listens anywhere else."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from tools.bootstrap import apt
from tools.bootstrap.steps import SetupError, once

HOST = "127.0.0.1"
_START_SECONDS = 30

# Bazel's HTTP protocol is GET and PUT on /ac/HASH and /cas/HASH. Paths are relative to -p.
_NGINX = """
daemon off;
master_process off;
pid nginx.pid;
error_log stderr;
events {{}}
http {{
  access_log off;
  log_not_found off;
  sendfile on;
  client_max_body_size 0;
  {temporary_folders}
  server {{
    listen {host}:{port};
    location / {{ return 404; }}
    location ~ "^/(ac|cas)/[0-9a-f]{{64}}$" {{
      root blobs;
      dav_methods PUT;
      create_full_put_path on;
    }}
  }}
}}
"""


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def _serving(
    command: Sequence[str | Path], port: int, log: Path
) -> Iterator[subprocess.Popen[bytes]]:
    try:
        socket.create_server((HOST, port)).close()
    except (OSError, OverflowError) as error:
        raise SetupError(f"cannot listen on port {port}: {error}") from None
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output) as server,
    ):
        try:
            deadline = time.monotonic() + _START_SECONDS
            while True:
                with socket.socket() as probe:
                    if probe.connect_ex((HOST, port)) == 0:
                        break
                if server.poll() is not None or time.monotonic() > deadline:
                    raise SetupError(f"the server did not start:\n{log.read_text()[-600:]}")
                time.sleep(0.05)
            yield server
        finally:
            server.terminate()


def _nginx() -> Path:
    """conda-forge's build cannot take a PUT, so this is the distribution's."""
    if installed := shutil.which("nginx", path=f"{os.environ.get('PATH', '')}:/usr/sbin"):
        return Path(installed)
    if not apt.is_available():
        raise SetupError("install your distribution's nginx, with its WebDAV module")

    def unpack(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            apt.PrivateApt(Path(scratch)).unpack("nginx", folder)

    return once("nginx", (), "fetching nginx", unpack) / "usr/sbin/nginx"


def cache(folder: Path, port: int) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
    folder.mkdir(parents=True, exist_ok=True)
    kinds = ("client_body", "fastcgi", "proxy", "scgi", "uwsgi")
    temporary = " ".join(f"{kind}_temp_path incoming;" for kind in kinds)
    (folder / "nginx.conf").write_text(
        _NGINX.format(host=HOST, port=port, temporary_folders=temporary)
    )
    command: list[str | Path] = [
        _nginx(),
        "-p",
        folder.resolve(),
        "-c",
        "nginx.conf",
        "-e",
        "stderr",
    ]
    return _serving(command, port, folder / "server.log")


def executor(folder: Path, port: int) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
    """justbuild, from Debian's unstable suite. It starts through that suite's own loader."""

    def unpack(to: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            apt.for_suite(Path(scratch), "sid").unpack_with_dependencies("justbuild", to)

    if not apt.is_available():
        raise SetupError("the executor comes from Debian, and this machine has no apt")
    root = once("justbuild", (), "fetching justbuild", unpack)
    libraries = root / "usr/lib/x86_64-linux-gnu"
    folder.mkdir(parents=True, exist_ok=True)
    command: list[str | Path] = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    command += [root / "usr/bin/justbuild", "execute", "--compatible", "-i", HOST, "-p", str(port)]
    return _serving([*command, "--local-build-root", folder.resolve()], port, folder / "server.log")
