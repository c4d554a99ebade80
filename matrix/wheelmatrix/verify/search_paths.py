"""Whether each RPATH and RUNPATH stays within the environment."""

import posixpath
import re

from wheelmatrix.verify.binary import Binary
from wheelmatrix.verify.contents import Contents
from wheelmatrix.verify.libraries import is_in_group
from wheelmatrix.verify.loading import ORIGIN, folder_of
from wheelmatrix.verify.report import Report

_BUILD_TREE = re.compile(r"/(_solib_[^/]*|bazel-[^/]*|execroot|[^/]*\.runfiles|_?(sk)?build)(/|$)")
_ABOVE_THE_ENVIRONMENT = "../" * 4  # From its lib/python3.x/site-packages.


def check_search_paths(wheel: Contents, report: Report) -> None:
    """The loader passes over a folder that is not there. `needed` says if it finds too little."""
    folders = {posixpath.dirname(path) for path in wheel.archive.sizes}
    for binary in wheel.binaries:
        for entry in dict.fromkeys(binary.search_paths):
            is_relative = not entry.startswith("/") and not ORIGIN.match(entry)
            if is_relative:
                problem = "depends on the working folder; start it with $ORIGIN"
            elif entry.startswith("/"):
                problem = "is absolute"
            elif _BUILD_TREE.search(entry) and folder_of(entry, binary) not in folders:
                problem = "leads into the build tree"
            elif f"{folder_of(entry, binary)}/".startswith(_ABOVE_THE_ENVIRONMENT):
                problem = "leads out of the environment"
            else:
                continue
            message = f"its search path {entry!r} {problem}"
            # Such a path is meant to find something, and takes it from wherever the user stands.
            # An empty one is a stray colon, which many a wheel that works has from its build.
            is_hazard = is_relative and entry and not _is_idle(entry, binary)
            report.fault_if(is_hazard, "search-path", message, binary.path)


def _is_idle(entry: str, binary: Binary) -> bool:
    """Whether it only stands for the library's own folder, and Python would never search it."""
    is_own_folder = f"/{binary.path}".endswith("/" + posixpath.normpath(f"{entry}/{binary.name}"))
    has_all_it_needs = all(is_in_group("with_python", name, binary) for name in binary.needed)
    opens_more = not binary.imports.isdisjoint(["dlopen", "dlmopen"])
    return is_own_folder and binary.is_library and has_all_it_needs and not opens_more
