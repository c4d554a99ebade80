"""One entry of the key `extensions`."""

from dataclasses import dataclass

from wheelmatrix.arch import ArchList, normalize
from wheelmatrix.fields import Field
from wheelmatrix.flags import LIBRARIES, why_reserved
from wheelmatrix.policy import Compilable, read_arch_list
from wheelmatrix.recipe.words import parse_line, paths

SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu")
# Starts an include folder that a build requirement brings.
SITE = "{site}"
_FLAG_KEYS = ("cxx_flags", "nvcc_flags", "link_flags")
_SWITCHES = ("cuda", "abi_suffix", "share_objects", "device_link")


@dataclass(frozen=True)
class Extension:
    name: str
    sources: tuple[str, ...]
    include_dirs: tuple[str, ...]
    defines: tuple[str, ...]
    cxx_flags: tuple[str, ...]
    nvcc_flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    libraries: tuple[str, ...]
    cuda: bool
    abi_suffix: bool
    share_objects: bool
    device_link: bool
    # Empty if it takes the wheel's.
    arch_list: ArchList

    @property
    def has_device_code(self) -> bool:
        return any(name.endswith(".cu") for name in self.sources)

    def arches(self, of_the_wheel: ArchList, compilable: ArchList) -> ArchList:
        """Of a list of its own, it gets the sms that the cell's nvcc knows."""
        own = normalize(arch for arch in self.arch_list if arch.sm in compilable)
        return own if self.arch_list else of_the_wheel


def read_extension(
    name: str, field: Field, has_cuda: bool, compilable: Compilable
) -> Extension | None:
    """None if its `if` leaves it out."""
    lists = ("include_dirs", "defines", "libraries", *_FLAG_KEYS)
    fields = field.record(required=["sources"], optional=[*lists, *_SWITCHES, "arch_list", "if"])
    if "if" in fields and True not in fields["if"].outcomes():
        return None
    if not (sources := paths(fields, "sources")):
        fields["sources"].fail("is empty")
    for source in sources:
        if not source.endswith(SOURCE_SUFFIXES) or "*" in source:
            fields["sources"].fail(f"{source!r} is not one {', '.join(SOURCE_SUFFIXES)} file")
    words = {key: fields[key].words(parse_line) if key in fields else () for key in lists}
    for key in _FLAG_KEYS:
        for flag in words[key]:
            if reason := why_reserved(flag):
                fields[key].fail(f"remove {flag}: {reason}")
    for library in set(words["libraries"]) - LIBRARIES.keys():
        fields["libraries"].fail(f"{library} cannot be linked; these can: {', '.join(LIBRARIES)}")

    if for_nvcc := [source for source in sources if source.endswith(".cu")]:
        for word in (*for_nvcc, *words["include_dirs"], *words["defines"], *words["nvcc_flags"]):
            if "$" in word or "`" in word:
                field.fail(f"nvcc would let a shell expand {word!r}; put it in a header instead")

    switches = {key: fields[key].boolean() for key in _SWITCHES if key in fields}
    cuda = switches.get("cuda") or any(source.endswith(".cu") for source in sources)
    cuda = cuda or bool(words["libraries"])
    if cuda and not (has_cuda and switches.get("cuda", True)):
        field.fail("uses CUDA, but `cuda` is false")
    for key in fields.keys() & {"arch_list", "device_link"} if field.is_for_every_cell else ():
        if not for_nvcc:
            fields[key].fail("has no meaning without a .cu file")
    arches = fields.get("arch_list")
    return Extension(
        name=name,
        sources=sources,
        **words | {"include_dirs": paths(fields, "include_dirs")},
        arch_list=read_arch_list(arches, [], compilable) if arches and arches.items() else (),
        cuda=cuda,
        device_link=switches.get("device_link", False),
        abi_suffix=switches.get("abi_suffix", True),
        share_objects=switches.get("share_objects", True),
    )
