"""Turns recorded extensions into the keys of package.yml, and notes what has no key."""

import re
import shlex
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from packaging.version import Version

from wheelmatrix.add.recording import Recording
from wheelmatrix.arch import Arch, parse_arch
from wheelmatrix.flags import LIBRARIES, TAKES_VALUE, why_reserved
from wheelmatrix.recipe.extension import SITE, SOURCE_SUFFIXES

# The build links these anyway.
_IMPLIED = re.compile(r"c10\w*|torch\w*|cudart\w*|gomp|m|dl|rt|pthread|stdc\+\+\w*")
_OLD_STANDARD = re.compile(r"--?std=(c|gnu)\+\+1[14]")
_GENCODE = re.compile(r"(-gencode|--generate-code|--?arch|--gpu-architecture)[= ]")
_DEVICE_LINK = re.compile(r"(-rdc|--relocatable-device-code)=true|-dc|-dlink")
_SEPARATE_PATH = ("-include", "--pre-include", "-isystem", "-iquote")


def _arches_in(flag: str) -> list[Arch]:
    code = flag.partition("code=")[2].rpartition("code=")[2] or flag
    has_ptx = "compute_" in code
    return [
        replace(parse_arch(f"sm_{sm}"), ptx=has_ptx)
        for sm in set(re.findall(r"_(\d{2,3}[af]?)\b", code))
    ]


class Translator:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        # Each note, and the extensions that it is about.
        self.notes: dict[str, list[str]] = {}
        # What the fast recipe cannot do.
        self.obstacles: list[str] = []
        # The packages whose headers it includes.
        self.requirements: list[str] = []
        self._name = ""
        self._arches: list[Arch] = []
        self._links_device_code = False

    def _note(self, text: str) -> None:
        if self._name not in (names := self.notes.setdefault(text, [])):
            names.append(self._name)

    def _is_supplied(self, folder: str) -> bool:
        """The build has the headers of CUDA, Python and torch. pybind11's are among torch's."""
        own = str(self._recording.toolkit), "/usr/local/cuda", sysconfig.get_path("include")
        is_pybind11 = Path(folder).parts[-2:] == ("pybind11", "include")
        return folder.startswith(own) or (is_pybind11 and self._recording.links_torch)

    def _in_a_package(self, folder: str) -> str | None:
        for site in filter(Path(folder).is_relative_to, self._recording.sites):
            inside = Path(folder).relative_to(site)
            for package in metadata.distributions(path=[str(site)]):
                if inside.parts and any(
                    file.is_relative_to(inside) for file in package.files or ()
                ):
                    self.requirements.append(f"{package.name}=={Version(package.version).major}.*")
                    return f"{SITE}/{inside.as_posix()}"
        return None

    def _include_dirs(self, names: Iterable[str]) -> Iterator[str]:
        for name in names:
            if folder := self._recording.inside(name):
                if self._recording.will_exist(folder):
                    if not any((self._recording.root / folder).glob("*")):
                        self._note(
                            f"the include folder {folder} is empty; check its submodule out,"
                            " or see `build_requires`"
                        )
                    yield folder
                else:
                    self._note(f"the source has no folder {folder}, so it is not searched")
            elif self._is_supplied(name):
                continue
            elif folder := self._in_a_package(name):
                yield folder
            else:
                shown = "/".join(Path(name).parts[-3:]).lstrip("/")
                self._note(
                    f"the include folder .../{shown} is not in the source; see `build_requires`"
                )

    def _sources(self, names: Iterable[str]) -> Iterator[str]:
        for name in names:
            if (
                not (source := self._recording.inside(name))
                or not (self._recording.root / source).is_file()
            ):
                self._note(f"the source lacks {source or Path(name).name}; try its git repository")
            elif source.endswith(SOURCE_SUFFIXES):
                yield source
            elif not source.endswith((".h", ".hpp", ".cuh")):
                self._note(f"{source} is left out: only C, C++ and CUDA are compiled")
                self.obstacles.append(f"{source} is not C, C++ or CUDA")

    def _flags(self, given: Iterable[str], found: dict[str, list[str]]) -> list[str]:
        """Moves folders and libraries into `found`."""
        # torch passes them through a shell without ninja, and some packages rely on that.
        words = iter(
            [
                w
                for flag in given
                for w in (shlex.split(flag) if re.match(r"-[^DI]\S* ", flag) else [flag])
                if w
            ]
        )
        kept = []
        for flag in words:
            if TAKES_VALUE.fullmatch(flag):
                flag += f"={next(words, '')}"
            if _GENCODE.match(flag):
                self._arches += _arches_in(flag)
            elif _DEVICE_LINK.fullmatch(flag):
                self._links_device_code = True
            elif reason := why_reserved(flag):
                self._note(f"{flag.partition('=')[0]} is left out: {reason}")
            elif _OLD_STANDARD.fullmatch(flag):
                self._note(f"{flag} is left out: torch needs a later standard")
            elif flag[:2] in found:
                found[flag[:2]].append(flag[2:] or next(words, ""))
            elif flag in _SEPARATE_PATH:
                path = next(words, "")
                is_own = (own := self._recording.inside(path)) and self._recording.will_exist(own)
                kept += [flag, f"{{source}}/{own}" if is_own else path]
            else:
                kept.append(flag.replace(str(self._recording.root), "{source}"))
        return kept

    def extension(self, given: dict[str, Any]) -> tuple[str, dict[str, object]]:
        facts = self._recording.facts
        self._name = ".".join(filter(None, [facts["package"], given["name"]])).replace("/", ".")
        self._arches, self._links_device_code = [], bool(given["has_dlink"])
        arguments = given["extra_compile_args"]
        by_compiler = (
            arguments if isinstance(arguments, dict) else dict.fromkeys(["cxx", "nvcc"], arguments)
        )
        # setuptools sorts them, and so decides the order of their static constructors.
        sources = list(dict.fromkeys(self._sources(sorted(given["sources"]))))
        has_device_code = any(source.endswith(".cu") for source in sources)
        undefined = [f"-U{name}" for name in given["undef_macros"]]
        found = {
            "-I": [*given["include_dirs"], *facts["include_dirs"]],
            "-L": [*given["library_dirs"]],
            "-l": [*given["libraries"]],
        }
        folders = {"-I": found["-I"]}  # nvcc's -lineinfo names no library.
        flags = {
            "cxx_flags": self._flags([*undefined, *by_compiler.get("cxx", [])], folders),
            "nvcc_flags": self._flags([*undefined, *by_compiler.get("nvcc", [])], folders)
            if has_device_code
            else [],
            "link_flags": self._flags(given["extra_link_args"], found),
        }
        for library in found["-l"]:
            if library not in LIBRARIES and not _IMPLIED.fullmatch(library):
                self._note(
                    f"the library {library} is not linked: the build has only torch's and CUDA's"
                )
        for file in given["extra_objects"]:
            self._note(f"{Path(file).name} is not linked: list its sources instead")
            self.obstacles.append(f"it links {Path(file).name}")
        if given["py_limited_api"]:
            self._note(
                "py_limited_api is left out: for one wheel, add `stable_abi: {python: 3.10}`"
            )

        defines = [
            name if value is None else f"{name}={value}" for name, value in given["define_macros"]
        ]
        keys: dict[str, object] = {
            "sources": sources,
            "include_dirs": list(dict.fromkeys(self._include_dirs(found["-I"]))),
            "defines": [text for text in defines if not why_reserved(f"-D{text}")],
            **flags,
            "libraries": [name for name in dict.fromkeys(found["-l"]) if name in LIBRARIES],
            "device_link": has_device_code
            and (self._links_device_code or "nvcc_dlink" in by_compiler),
            "arch_list": [
                str(a)
                for a in sorted(set(self._arches))
                if a.ptx or replace(a, ptx=True) not in self._arches
            ],
            "cuda": given["torch_kind"] == "cuda" and not has_device_code,
        }
        keys = {key: value for key, value in keys.items() if value}
        return self._name, keys | ({} if facts["abi_suffix"] else {"abi_suffix": False})

    def extensions(self) -> dict[str, dict[str, object]]:
        """Sorted, since setup.py may have listed a folder in any order."""
        translated = sorted(
            map(self.extension, self._recording.facts["extensions"]), key=lambda pair: pair[0]
        )
        found = {name: keys for name, keys in translated if "sources" in keys}
        self._keep_telling_arch_lists(found)
        return found

    def _keep_telling_arch_lists(self, extensions: dict[str, dict[str, Any]]) -> None:
        """One that all have, with no sm like 9.0a, only repeats what setup.py was shown."""
        lists = {
            name: keys["arch_list"] for name, keys in extensions.items() if "arch_list" in keys
        }
        are_alike = len({tuple(words) for words in lists.values()}) == 1
        for self._name, words in lists.items():
            if are_alike and not any(parse_arch(word).suffix for word in words):
                del extensions[self._name]["arch_list"]
                self._note("-gencode is left out: the arch list chooses the GPUs")
            else:
                self._note("arch_list has the sms that setup.py chose; it may take more")
