"""Downloads and unpacks Debian packages without root, leaving the system's apt state alone."""

import shutil
from pathlib import Path

from tools.bootstrap.steps import SetupError, run

_KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def is_available() -> bool:
    return bool(shutil.which("apt-get") and shutil.which("dpkg-deb"))


def debian_mirror() -> str:
    """The mirror that this machine is configured to use."""
    targets = run(
        "apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)",
        "Created-By: Packages", "Component: main",
    )  # fmt: skip
    mirrors = [
        uri
        for uri, _, suite in (line.partition(" ") for line in targets.splitlines())
        if "debian" in uri and "security" not in uri + suite
    ]
    if not mirrors:
        raise SetupError("apt's sources name no Debian mirror")
    # Vendors' repositories often have "debian" in their address too, but deeper down.
    return min(mirrors, key=lambda uri: (not uri.endswith("/debian/"), uri.count("/")))


class PrivateApt:
    """apt with its own package lists in `scratch`, for one source line or the machine's own."""

    def __init__(self, scratch: Path, source: str | None = None) -> None:
        self._scratch = scratch
        for folder in ("lists/partial", "cache/archives/partial"):
            (scratch / folder).mkdir(parents=True)
        settings = {"Dir::State::Lists": scratch / "lists", "Dir::Cache": scratch / "cache"}
        if source:
            (scratch / "sources.list").write_text(source + "\n")
            (scratch / "sources.list.d").mkdir()
            settings["Dir::Etc::SourceList"] = scratch / "sources.list"
            settings["Dir::Etc::SourceParts"] = scratch / "sources.list.d"
        self._options = [f"-o{key}={value}" for key, value in settings.items()]
        try:
            run("apt-get", *self._options, "update")
        except SetupError:
            # One of the machine's other sources may be broken; unpack() fails if it matters.
            if source:
                raise

    def unpack(self, package: str, destination: Path) -> str:
        """Unpack the package's files and return its version."""
        run("apt-get", *self._options, "download", package, cwd=self._scratch)
        (archive,) = self._scratch.glob(f"{package}_*.deb")
        run("dpkg-deb", "--extract", archive, destination)
        return run("dpkg-deb", "--field", archive, "Version").strip()

    def unpack_with_dependencies(self, package: str, destination: Path) -> None:
        """All that it needs, as if nothing were installed."""
        (empty := self._scratch / "status").touch()
        options = "--download-only", "--no-install-recommends", "--yes", "-oDebug::NoLocking=1"
        run(
            "apt-get", *self._options, f"-oDir::State::status={empty}", *options, "install", package
        )
        for archive in self._scratch.glob("cache/archives/*.deb"):
            run("dpkg-deb", "--extract", archive, destination)


def for_suite(scratch: Path, suite: str) -> PrivateApt:
    """One suite of Debian, from the machine's mirror."""
    return PrivateApt(
        scratch, f"deb [arch=amd64 signed-by={_KEYRING}] {debian_mirror()} {suite} main"
    )
