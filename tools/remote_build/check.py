"""Shows that the cache serves a second checkout whole, and that nothing depends on it."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from tools.bootstrap.steps import SetupError, cache_root
from tools.remote_build import servers
from tools.remote_build.checkout import Build, Checkout

_HIT = "remote cache hit"
_KERNEL = "kernels/operators/pooling.cc"


def _require(holds: object, promise: str) -> None:
    if not holds:
        raise SetupError(f"it is not so that {promise}")
    print(f"  ok: {promise}", flush=True)


def _build(label: str, checkout: Checkout, *arguments: str) -> Build:
    build = checkout.build(arguments)
    print(f"{label}: {build}", flush=True)
    return build


def _require_same(build: Build, first: Build) -> None:
    differing = sorted({name for name, _ in build.wheels.items() ^ first.wheels.items()})
    _require(build.wheels and not differing, f"the wheels are byte-identical {' '.join(differing)}")


@contextlib.contextmanager
def _scratch() -> Iterator[Path]:
    # Not in the system's temporary folder, which Bazel's sandbox hides.
    cache_root().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="remote-", dir=cache_root()) as folder:
        yield Path(folder)


def check_cache(targets: Sequence[str], platforms: Sequence[str], timing: bool) -> None:
    """With `timing`, an edit to one kernel takes the place of the build without a server."""
    port = servers.free_port()
    address = f"--remote_cache=http://{servers.HOST}:{port}"
    choices = [(*targets, f"--platforms=//platforms:{platform}") for platform in platforms]
    with (
        _scratch() as scratch,
        contextlib.closing(Checkout(scratch / "first")) as first,
        contextlib.closing(Checkout(scratch / "at" / "another_depth")) as second,
    ):
        colds = []
        for platform, choice in zip(platforms, choices, strict=True):
            # Each platform has an empty cache and no outputs, since they share the device code.
            with servers.cache(scratch / platform, port):
                first.bazel("clean")
                cold = _build(
                    f"{platform}, cold", first, "--config=remote-cache-write", address, *choice
                )
                blobs = sorted((scratch / platform / "blobs").rglob("*"))
                second.bazel("clean")
                warm = _build(
                    f"{platform}, warm", second, "--config=remote-cache", address, *choice
                )
                _require(warm.runners.keys() == {_HIT}, "every action is a remote hit")
                _require_same(warm, cold)
                colds.append(cold)
                if timing:
                    _edit_a_kernel(second, platform, "--config=remote-cache", address, *choice)
                    unchanged = blobs == sorted((scratch / platform / "blobs").rglob("*"))
                    _require(unchanged, "a build that may only read leaves the cache as it was")
        for platform, choice, cold in zip(platforms, choices, colds, strict=True):
            if not timing:
                second.bazel("clean")
                alone = _build(
                    f"{platform}, server down", second, "--config=remote-cache", address, *choice
                )
                _require(_HIT not in alone.runners, "it builds without the cache")
                _require_same(alone, cold)


def _edit_a_kernel(checkout: Checkout, platform: str, *arguments: str) -> None:
    path = checkout.path / _KERNEL
    original = path.read_text()
    path.write_text(original + 'extern const char kEdit[] = "changes the object";\n')
    _build(f"{platform}, one kernel edited", checkout, *arguments)
    path.write_text(original)


def check_execution(targets: Sequence[str], platforms: Sequence[str]) -> None:
    port = servers.free_port()
    options = "--config=remote-exec", f"--remote_executor=grpc://{servers.HOST}:{port}"
    with (
        _scratch() as scratch,
        contextlib.closing(Checkout(scratch / "first")) as checkout,
        servers.executor(scratch / "executor", port),
    ):
        for platform in platforms:
            build = _build(
                platform, checkout, *options, *targets, f"--platforms=//platforms:{platform}"
            )
            _require(build.runners.keys() - {_HIT} == {"remote"}, "every action ran on the server")
            for name, digest in sorted(build.wheels.items()):
                if name.startswith("wheels/dist/"):
                    print(f"  {digest}  {Path(name).name}")
