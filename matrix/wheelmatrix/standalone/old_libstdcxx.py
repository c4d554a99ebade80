"""old_libstdcxx.py COMPILER OUT ARCHIVE: a libstdc++ with only what manylinux_2_28 has.

An extension passes strings and exceptions to torch, so it cannot have a private C++ runtime. It
takes what it can from the user's libstdc++, and only newer functions from the static library.
The archive goes before both.
"""

import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

# From GCC 13, <iostream> leaves it to the library to set std::cout up, and asks for this symbol to
# keep older ones out. Taking it from the static library would bring a second std::cout.
_IOSTREAM = """
void _ZNSt8ios_base4InitC1Ev(char* self);
__attribute__((visibility("hidden"))) void _ZSt21ios_base_library_initv(void) {}
__attribute__((constructor(101))) static void start(void) {
  static char self;
  _ZNSt8ios_base4InitC1Ev(&self);
}
"""
_NEWEST = {"GLIBCXX": (3, 4, 24), "CXXABI": (1, 3, 11)}
_SYMBOL = re.compile(
    r"(\d+) (FUNC|OBJECT|TLS) +\w+ +\w+ +\d+ (\S+?)@@?((GLIBCXX|CXXABI)_([\d.]+))$", re.M
)
_KINDS = {
    "FUNC": (".text", "function"),
    "OBJECT": (".data", "object"),
    "TLS": ('.section .tbss,"awT",%nobits', "tls_object"),
}


def _output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main(compiler: str, out: str, archive: str) -> None:
    library = _output(compiler, "-no-canonical-prefixes", "-print-file-name=libstdc++.so").strip()
    table = _output(compiler.removesuffix("g++") + "readelf", "--dyn-syms", "--wide", library)
    allowed = []
    for size, kind, name, version, family, digits in _SYMBOL.findall(table):
        if (number := tuple(map(int, digits.split(".")))) <= _NEWEST[family]:
            allowed.append((number, name, kind, version, size))
    newest = {name: rest for _, name, *rest in sorted(allowed)}

    assembly, versions = [], defaultdict(list)
    for name, (kind, version, size) in newest.items():
        section, elf_type = _KINDS[kind]
        # A program copies an object such as std::cout, by this size and alignment.
        assembly.append(f"{section}\n.globl {name}\n.type {name},%{elf_type}\n.balign 32\n")
        assembly.append(f"{name}: .zero {size}+1\n.size {name},{size}\n")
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
        (source := Path(scratch, "iostream.c")).write_text(_IOSTREAM)
        options = "-no-canonical-prefixes", "-fPIC", "-c", "-xc"
        _output(compiler, *options, str(source), "-o", f"{scratch}/iostream.o")
        _output(compiler.removesuffix("g++") + "ar", "rcsD", archive, f"{scratch}/iostream.o")


if __name__ == "__main__":
    main(*sys.argv[1:])
