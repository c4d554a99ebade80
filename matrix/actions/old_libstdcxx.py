"""old_libstdcxx.py COMPILER OUT: a libstdc++ to link against, with only what manylinux_2_28 has.

An extension passes strings and exceptions to torch, so it cannot have a private C++ runtime. It
takes what it can from the user's libstdc++, and only newer functions from the static library.
"""

import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

_NEWEST = {"GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11)}
_SYMBOL = re.compile(
    r"(FUNC|OBJECT|TLS) +\w+ +\w+ +\d+ (\S+?)@@?((GLIBCXX|CXXABI)_([\d.]+))$", re.M
)
_KINDS = {
    "FUNC": (".text", "function"),
    "OBJECT": (".data", "object"),
    "TLS": ('.section .tbss,"awT",%nobits', "tls_object"),
}


def _output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main(compiler: str, out: str) -> None:
    library = _output(compiler, "-no-canonical-prefixes", "-print-file-name=libstdc++.so").strip()
    table = _output(compiler.removesuffix("g++") + "readelf", "--dyn-syms", "--wide", library)
    allowed = []
    for kind, name, version, family, digits in _SYMBOL.findall(table):
        if (number := tuple(map(int, digits.split(".")))) <= _NEWEST[family]:
            allowed.append((number, name, kind, version))
    newest = {name: (kind, version) for _, name, kind, version in sorted(allowed)}

    assembly, versions = [], defaultdict(list)
    for name, (kind, version) in newest.items():
        section, elf_type = _KINDS[kind]
        assembly.append(f"{section}\n.globl {name}\n.type {name},%{elf_type}\n{name}: .zero 8\n")
        assembly.append(f".size {name},8\n")
        versions[version].append(name)
    with tempfile.TemporaryDirectory() as scratch:
        (source := Path(scratch, "symbols.s")).write_text("".join(assembly))
        (script := Path(scratch, "versions")).write_text(
            "".join(
                f"{version} {{ {'; '.join(names)}; }};\n" for version, names in versions.items()
            )
        )
        options = "-no-canonical-prefixes", "-shared", "-nostdlib", "-Wl,-soname,libstdc++.so.6"
        _output(compiler, *options, f"-Wl,--version-script={script}", str(source), "-o", out)


if __name__ == "__main__":
    main(*sys.argv[1:])
