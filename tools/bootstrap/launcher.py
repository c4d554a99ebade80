"""What ./bazelw does: choose where the rules come from, install a Bazel for them, and hand over."""

import os
import platform
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from tools.bootstrap import conda, debian_rules
from tools.bootstrap.steps import SetupError, cache_root, once, say
from tools.bootstrap.workspace import ROOT, pinned


def _install_bazel(version: str) -> Path:
    progress = f"fetching Bazel {version} and its Java runtime"
    return once("bazel", version, progress, lambda to: conda.install([f"bazel={version}"], to))


def _rules_options() -> list[str]:
    route = os.environ.get("PTERUN_RULES") or "auto"
    if route not in ("auto", "debian", "registry"):
        raise SetupError(f"PTERUN_RULES is {route!r}; use auto, debian or registry")
    if route == "registry":
        return []
    try:
        return [f"--bazelrc={debian_rules.bazelrc()}"]
    except debian_rules.UnavailableError as reason:
        if route == "debian":
            raise SetupError(str(reason)) from None
        say(f"{reason}; taking the rules from the Bazel Central Registry")
        return []


def main(arguments: Sequence[str]) -> NoReturn:
    try:
        if (host := f"{platform.system()} {platform.machine()}") != "Linux x86_64":
            raise SetupError(f"builds run on x86-64 Linux, for every platform; this is {host}")
        rules = _rules_options()
        usual = (ROOT / ".bazelversion").read_text().strip()
        prefix = _install_bazel(pinned("DEBIAN_BAZEL") if rules else usual)
    except (SetupError, OSError) as error:
        sys.exit(f"bazelw: {error}")
    except KeyboardInterrupt:
        sys.exit(130)

    # conda-forge's Bazel comes unpacked and patched; it cannot extract a working copy of itself.
    (install_base,) = (path for path in prefix.glob("share/bazel/install/*") if path.is_dir())
    startup = [f"--output_user_root={cache_root() / 'output'}", f"--install_base={install_base}"]
    environment = {
        **os.environ,
        "JAVA_HOME": str(prefix / "lib" / "jvm"),
        "PTERUN_FETCH_PYTHON": sys.executable,
    }
    bazel = prefix / "bin" / "bazel-real"
    os.execve(bazel, ["bazel", *startup, *rules, *arguments], environment)
