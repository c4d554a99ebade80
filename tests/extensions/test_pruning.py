"""What pruning takes out of a library's headers changes no program."""

import importlib.util
import os
import re
import subprocess
from pathlib import Path

import pytest
from pruning import prune

COMPILER = str(Path(os.environ["COMPILER"]).resolve())
TORCH = str(Path(importlib.util.find_spec("torch").origin).with_name("include"))
UNUSED = """
template <class T, class = decltype(T() + 1)>
inline int unused_function(T, int x = {}) { return '}'; }
struct __attribute__((packed)) unused_class final : Base { const char* text = R"("})"; };
int unused_prototype(const int& = 1'000);
using unused_alias = int;
constexpr int unused_constant(3);
namespace unused_space { inline int operator+(Base, Base) { return 1; } }
"""


def compiled(text, *options):
    command = [COMPILER, "-std=c++20", "-O1", "-w", *options, "-", "-o", "-"]
    return subprocess.check_output(command, input=text, encoding="latin-1")


def assembly(text):
    """Without the numbers of labels and statics, which count all that was declared."""
    code = compiled(text, "-xc++-cpp-output", "-S")
    return sorted(re.sub(r"(\.L[A-Z_]*|\w\.)\d+", r"\1", code).splitlines())


@pytest.mark.parametrize(
    ("library", "code"),
    [
        ("int f(long); int f(int);", "int a = f(1);"),
        ("namespace n { struct A {}; int f(A); } int f(...);", "int a = f(n::A());"),
        ("namespace n { struct A {}; int operator+(A, A); }", "int a = n::A() + n::A();"),
        (
            "template <class> struct T { enum { v }; };"
            "template <> struct T<int> { enum { v = 1 }; };",
            "int a = T<int>::v;",
        ),
        ("struct A {}; int* begin(A); int* end(A);", "void g() { for (int& x : A()) x = 1; }"),
        (
            "struct A { virtual int f(); A(); }; inline int A::f() { return 3; } inline A::A() {}",
            "A a;",
        ),
        ("struct A { int x, y; A(); }; inline A::A() : x{1}, y{2} {}", "A a;"),
        ("struct R { R(int); }; constexpr int one = 1; static R registered(one);", ""),
        ("struct R { R(int); }; const R registered(1);", ""),
        ("struct R { R(int); }; namespace { R registered(1); }", ""),
        ("int start(); struct Holder { static inline int started = start(); };", ""),
        ("int start(); struct Holder { int x = start(); } holder;", ""),
        ("int start(); __attribute__((constructor)) static void early() { start(); }", ""),
        ("int start(); inline int started = [] { return start(); }();", ""),
        ("namespace n { int f(int); int start = f(1); }", ""),
        ("enum Kind { first, second };", "int a = second;"),
        ("namespace n { inline namespace v1 { int f(); } }", "int a = n::f();"),
        ("namespace n { int f(int); } using namespace n; int f(long);", "int a = f(1);"),
        ("constexpr int one = 1, two = 2;", "int a = two;"),
        (
            "\n#pragma pack(1)\nstruct Unnamed { char c; };",
            "struct B { char c; int i; }; int a = sizeof(B);",
        ),
    ],
)
def test_the_program_is_the_same_and_the_rest_is_gone(library, code):
    text = f'# 1 "lib/a.h"\nstruct Base {{}};{UNUSED}{library}\n'
    text += f'# 1 "a.cc"\n{code}\nint line = __builtin_LINE();\n'
    pruned = prune(text, ("lib/",))
    assert assembly(pruned) == assembly(text)
    assert "unused" not in pruned.replace("namespace unused_space", "")
    assert "operator+(Base" not in pruned
    assert pruned.count("\n") == text.count("\n")


def test_torchs_headers_lose_most_and_give_the_same_code():
    source = """#include <ATen/ATen.h>
    at::Tensor f(const at::Tensor& x) { return at::where(x > 0, x.sum({0}), at::zeros_like(x)); }"""
    text = compiled(source, "-xc++", "-E", "-fno-canonical-system-headers", "-isystem", TORCH)
    pruned = prune(text, (TORCH,))
    assert pruned.count("inline at::Tensor") < text.count("inline at::Tensor") / 2
    assert assembly(pruned) == assembly(text)
