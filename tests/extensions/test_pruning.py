"""What pruning takes out of a library's headers changes no program."""

import importlib.util
import os
import re
import subprocess
from functools import partial
from pathlib import Path

import pytest
from compile_job import Job
from pruning import LEFT_OUT, prune
from reach import Hollow, Role
from roles import role_of

COMPILER = str(Path(os.environ["COMPILER"]).resolve())
TORCH = str(Path(importlib.util.find_spec("torch").origin).with_name("include"))
UNUSED = """
template <class T, class = decltype(T() + 1)>
inline int unused_function(T, int x = {}) { return '}'; }
struct __attribute__((packed)) unused_class final : Base { const char* text = R"("})"; };
int unused_prototype(const int& = 1'000);
using unused_alias = int;
constexpr int unused_constant(3);
struct Named {
  int unused_method() const noexcept(true) { return 1; }
  template <class T> static auto unused_template(T t) -> decltype(t + 1);
  typedef int unused_type;
  struct unused_inner {};
  friend class unused_class;
} ;
template <class T> auto Named::unused_template(T t) -> decltype(t + 1) { return t; }
static_assert(sizeof(Named) == 1);
namespace unused_space { inline int operator+(Base, Base) { return 1; } }
"""


def compiled(text, *options):
    command = [COMPILER, "-std=c++20", "-O1", "-w", *options, "-", "-o", "-"]
    return subprocess.check_output(command, input=text, encoding="latin-1")


def in_the_library(name):
    return Role.FOR_THE_HOST if name.startswith("lib/") else Role.KEPT


def with_a_library(library, code):
    return f'# 1 "a.cc"\n# 1 "lib/a.h" 1\n{library}\n# 1 "a.cc" 2\n{code}\n'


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
        ("struct A { friend int f(int) { return 1; } }; inline int f(int);", "int a = f(1);"),
        (
            "struct A { struct B { friend int f(int) { return 1; } }; }; inline int f(int);",
            "int a = f(1);",
        ),
        ("int only_definition() { return 1; }", ""),
        ("inline namespace v1 {} namespace v1 { int f(int); } int f(long);", "int a = f(1);"),
        ("template <class> struct T { int f() { return 1; } };", "template struct T<int>;"),
        ("template <class T> T f(T t) { return t; } template int f(int);", ""),
        ("struct A { void f() {} ~A(); };", "A a;"),
        ("struct A { void f() {} private: int x; public: int y; };", "int a = __is_aggregate(A);"),
        ("struct A { virtual int f(); }; struct B : A { int f() { return 2; } };", "B b;"),
        (
            "struct A { virtual void f() {} virtual void g() = 0; virtual int h(); };",
            "int h(A& a) { return a.h(); }",
        ),
        (
            "struct A { A(int); }; struct B : A { using Parent = A; using Parent::Parent; };",
            "int a = __is_constructible(B, int);",
        ),
        (
            "struct A { int f(); }; template <class T> concept Has = requires(T t) { t.f(); };",
            "int a = Has<A>;",
        ),
        ("struct A { int* begin(); int* end(); };", "void g() { for (int& x : A()) x = 1; }"),
        ("struct A { friend int f(A) { return 1; } }; int f(...);", "int a = f(A());"),
        (
            'struct A {\n# 1 "lib/b.h" 1\nint f(); int x;\n# 9 "lib/a.h" 2\nint y; };',
            "int a = sizeof(A);",
        ),
        *(
            (f"constexpr int three() {{ return 3; }} struct A {{ {field} }};", "int a = sizeof(A);")
            for field in (
                "Base (*pointer)(int);",
                "const Base (*rows)[3];",
                "int (Base::*member)();",
                "const __typeof__(1L) x;",
                "decltype(three()) x;",
                "char text[three()];",
                "long bits : three();",
                "int x = three();",
                "int f(), x;",
                "struct Inner { int i; } x;",
                "union { long x; };",
                "struct Base* f() { return 0; } long x;",
                "template <int n, bool = n < 2> void f() {} long x;",
                "template <class T> requires requires(T t) { +t; } void f(T) {} long x;",
                "template <class T> void f(T) requires(true) {} long x;",
            )
        ),
    ],
)
def test_the_program_is_the_same_and_the_rest_is_gone(library, code):
    text = with_a_library(
        f"struct Base {{}};{UNUSED}{library}", f"{code}\nint line = __builtin_LINE();"
    )
    pruned = prune(text, in_the_library, Hollow.NONE)
    assert assembly(pruned) == assembly(text)
    assert "unused" not in pruned.replace("namespace unused_space", "")
    assert "operator+(Base" not in pruned
    assert pruned.count("\n") == text.count("\n")


def test_a_gpu_gets_only_the_bodies_that_it_may_need():
    library = """inline int plain() { return 101; }
    struct A { A() : x{102} { x = 103; } int x; };
    constexpr int constant() { return 104; }
    inline auto deduced() { return 105; }
    template <class T> int generic(T) { return 106; }
    template <class> struct B { int f() { return 107; } };
    __attribute__((device)) inline int on_the_gpu() { return 108; }"""
    code = (
        "int a = plain() + A().x + constant() + deduced() + generic(1) + B<A>().f() + on_the_gpu();"
    )
    pruned = prune(with_a_library(library, code), in_the_library, Hollow.FOR_THE_HOST)
    assert re.findall(r"10\d", pruned) == ["102", "104", "105", "106", "107", "108"]
    # Code that was made from a body that is gone cannot be assembled.
    assert LEFT_OUT in compiled(pruned, "-xc++-cpp-output", "-S")


def test_the_headers_of_torch_and_cxx_lose_much_and_give_the_same_code():
    source = """#include <ATen/ATen.h>
    #include <compare>
    at::Tensor f(const at::Tensor& x) { return at::where(x > 0, x.sum({0}), at::zeros_like(x)); }
    struct Pair { double a; int b; auto operator<=>(const Pair&) const = default; };
    bool g(Pair p, Pair q, std::tuple<int, int> t) { auto [a, b] = t; return p < q && a < b; }
    const char* h(std::exception& e) { return typeid(e).name(); }"""
    text = compiled(source, "-xc++", "-E", "-fno-canonical-system-headers", "-isystem", TORCH)
    job = Job([COMPILER, "a.cc"], COMPILER, [TORCH], [], TORCH, ["python"], share=True, out="a.o")
    pruned = prune(text, partial(role_of, job), Hollow.UNLIKELY)
    assert pruned.count("inline at::Tensor") < text.count("inline at::Tensor") / 4
    assert "stable_partition" in text
    assert "stable_partition" not in pruned
    assert assembly(pruned) == assembly(text)
