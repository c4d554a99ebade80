"""The operators that a release's runtime registers, and their signatures."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

# The runtime and its kernels, under the names that they have had.
_LIBRARIES = [
    "extension/pybindings/_portable_lib*.so",
    "extension/pybindings/_C.*so",
    "lib/libexecutorch.so",
    "lib/libexecutorch_kernels_*.so",
    "kernels/**/*_aot_lib.so",
    "**/libcustom_ops_aot_lib.so",
]
_KERNEL_LISTS = ["kernels/portable/functions.yaml", "kernels/quantized/quantized.yaml"]
_PRIMITIVES = "exir/passes/executorch_prim_ops_registry.py"

_NAME = re.compile(rb"(?<![a-z_0-9])([a-z_][a-z_0-9]*)::(\w+(?:\.\w+)?)\0")
_SIGNATURE = re.compile(r"((?:\w+::)?\w+(?:\.\w+)?)\((.*?)\) *->")
# These are only the beginnings of error messages.
_NOT_OPERATORS = {
    "quantized_decomposed::embedding_xbit.dtype_out",
    "quantized_decomposed::embedding_xbit.out",
}
# An out variant that PyTorch generates takes these from its out-argument.
_TENSOR_OPTIONS = {"dtype", "layout", "device", "pin_memory"}


class Argument(NamedTuple):
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


Signature = tuple[Argument, ...]


def _libraries(root: Path) -> Iterator[bytes]:
    for path in {path for pattern in _LIBRARIES for path in (root / "executorch").glob(pattern)}:
        yield path.read_bytes()


def _listed(root: Path) -> Iterator[str]:
    """The entries of the lists from which a release generates its registrations."""
    for path in (root / "executorch" / name for name in _KERNEL_LISTS):
        if path.exists():
            for entry in re.findall(r"^- (?:op|func): (.*)", path.read_text("utf-8"), re.M):
                yield entry if "::" in entry else f"aten::{entry}"


def names(root: Path) -> set[str]:
    """A library holds the name of each operator that it registers as a string."""
    found = {
        # The profiler's label for a call is the name with this in front.
        (space.decode().removeprefix("native_call_"), name.decode())
        for library in _libraries(root)
        for space, name in _NAME.findall(library)
    }
    # C++ leaves such strings too, like vector::reserve, but none with an overload.
    spaces = {space for space, name in found if "." in name}
    registered = {f"{space}::{name}" for space, name in found if space in spaces}
    listed = {entry.partition("(")[0].strip() for entry in _listed(root)}
    return (registered | listed) - _NOT_OPERATORS


def _inputs(arguments: str) -> Signature:
    """All but the out-arguments, without what a file does not show: aliases, defaults, SymInt."""
    inputs, is_keyword = [], False
    for text in re.split(r",\s*(?![^\[]*\])", arguments):
        is_keyword |= text == "*"
        kind, _, name = text.partition("=")[0].strip().rpartition(" ")
        if kind and not (is_keyword and "!" in kind):
            inputs.append(Argument(re.sub(r"\(.*\)|(?<=\[)\d+|^Sym", "", kind).lower(), name))
    return tuple(inputs)


def aten_signatures(declarations: str) -> dict[str, Signature]:
    """From PyTorch's native_functions.yaml."""
    found: dict[str, Signature] = {}
    for entry in declarations.split("\n- func: ")[1:]:
        if not (declared := _SIGNATURE.match(entry)):
            continue
        inputs = found[f"aten::{declared[1]}"] = _inputs(declared[2])
        if {argument.name for argument in inputs} >= _TENSOR_OPTIONS:
            inputs = tuple(argument for argument in inputs if argument.name not in _TENSOR_OPTIONS)
        for generated in re.findall(r"^  autogen: (.*)", entry, re.M):
            found |= {f"aten::{name.strip()}": inputs for name in generated.split(",")}
    return found


def own_signatures(root: Path) -> dict[str, Signature]:
    """Those that the release declares itself. Some have no namespace in their key."""
    texts = list(_listed(root))
    for library in _libraries(root):
        declared = re.findall(rb"(?<=\0)[\w:.]+\([ -~]*\) *->", library)
        texts += [text.decode() for text in declared]
    if (primitives := root / "executorch" / _PRIMITIVES).exists():
        declared_in_python = re.findall(r'"(\w+\.\w+\(.*->)', primitives.read_text("utf-8"))
        texts += [f"executorch_prim::{text}" for text in declared_in_python]
    matches = (_SIGNATURE.match(text) for text in texts)
    return {match[1]: _inputs(match[2]) for match in matches if match}


def signature_of(name: str, signatures: Mapping[str, Signature]) -> Signature | None:
    return signatures.get(name, signatures.get(name.partition("::")[2]))


def _accepts(ours: Argument, theirs: Argument) -> bool:
    return ours.name == theirs.name and ours.type in (theirs.type, f"{theirs.type}?")


def lacking(
    names: set[str],
    signatures: Mapping[str, Signature],
    input_counts: Mapping[str, int],
    pinned_signatures: Mapping[str, Signature],
) -> Iterator[str]:
    """PyTorch changes an operator only by adding arguments, so for its own a count is enough."""
    for name in sorted(names):
        theirs, ours = signature_of(name, signatures), signature_of(name, pinned_signatures)
        shown = name if theirs is None else f"{name}({', '.join(map(str, theirs))})"
        if name not in input_counts:
            yield f"operator {shown}"
        elif theirs is not None and len(theirs) != input_counts[name]:
            yield f"signature {shown}: ours takes {input_counts[name]} inputs"
        elif theirs and ours and not all(map(_accepts, ours, theirs)):
            yield f"signature {shown}: ours takes ({', '.join(map(str, ours))})"
