"""The gate on libraries that real compilers made."""

import random

import pytest
from making import (
    ARM,
    BESIDE,
    CALLER,
    PACKAGES,
    TAGS,
    WINDOWS,
    X86,
    Draft,
    built,
    file_name,
    holding,
    library,
    torch_with,
)


@pytest.mark.parametrize("tag", TAGS)
@pytest.mark.parametrize("platform", TAGS)
def test_the_machine_must_be_the_tags(verify, tmp_path, platform, tag):
    draft = holding(tmp_path, platform=platform, tag=tag)
    report = verify(draft, faults=[] if platform == tag else ["machine"])
    assert platform == tag or f"but the tag is {TAGS[tag]}" in report["text"]


def test_builds_for_other_machines_may_ride_along(verify, tmp_path):
    files = {
        f"demo/{p}/{file_name('x', p)}": library(tmp_path, file_name("x", p), platform=p)
        for p in TAGS
    }
    verify(Draft.new(files, X86), untidy=["machine"])
    verify(Draft.new(files), untidy=["purelib"])
    files["demo/liby.so"] = library(tmp_path, "liby.so", "void other() {}", platform=ARM)
    report = verify(Draft.new(files, X86), faults=["machine"], untidy=["machine"])
    assert [fault["file"] for fault in report["faults"]] == ["demo/liby.so"]


def test_native_code_marked_pure(verify, tmp_path):
    marked = holding(tmp_path).edit("WHEEL", "false", "true")
    assert "Root-Is-Purelib: true" in verify(marked, untidy=["purelib"])["text"]
    assert (
        "the platform tag is any" in verify(holding(tmp_path, tag=None), faults=["purelib"])["text"]
    )
    hidden = Draft.new({"demo-1.0.data/purelib/data.bin": library(tmp_path, "libx.so")}, X86)
    assert "data.bin: is native code, but lies under" in verify(hidden, untidy=["purelib"])["text"]


@pytest.mark.parametrize("platform", [X86, ARM])
def test_symbols_that_are_too_new(verify, tmp_path, platform):
    source = "#include <sys/random.h>\nlong draw(void* to) { return getrandom(to, 1, 0); }"
    machine = platform.removeprefix("linux_")
    for tag in ("manylinux_2_25", "manylinux_2_28", "linux"):
        verify(holding(tmp_path, source, platform=platform, tag=f"{tag}_{machine}"))
    for tag in ("manylinux2014", "manylinux_2_24", f"manylinux_2_17_{machine}.manylinux_2_28"):
        draft = holding(tmp_path, source, platform=platform, tag=f"{tag}_{machine}")
        report = verify(draft, faults=["symbols"])
        assert "demo/libdemo.so: needs getrandom@GLIBC_2.25, which is newer" in report["text"]

    source = """#include <condition_variable>
    void wait(std::condition_variable& c, std::unique_lock<std::mutex>& lock) { c.wait(lock); }"""
    report = verify(holding(tmp_path, source, platform=platform), faults=["symbols"])
    assert "condition_variable4waitERSt11unique_lockISt5mutexE@GLIBCXX_3.4.30" in report["text"]


def test_a_tag_that_is_older_than_the_cuda_in_the_name_supports(verify, tmp_path):
    source = "#include <sys/random.h>\nlong draw(void* to) { return getrandom(to, 1, 0); }"
    files = {"demo/libx.so": library(tmp_path, "libx.so", source)}
    verify(Draft.new(files, "manylinux2014_x86_64", name="demo_cu13"), untidy=["symbols"])
    verify(Draft.new(files, "manylinux2014_x86_64", name="demo_cu11"), faults=["symbols"])


def test_two_libraries_with_one_soname_or_the_same_contents(verify, tmp_path):
    def named(source):
        return library(tmp_path, "libx.so", source, "-Wl,-soname,libx.so")

    report = verify(
        Draft.new({"a/x": named("int a;"), "b/y": named("int b;")}, X86), faults=["duplicates"]
    )
    assert "a/x and b/y have the same SONAME libx.so, but are different" in report["text"]
    builds = {f"{n}/libx.so": named(f"int f() {{ return {n}; }}") for n in (1, 2)}
    verify(Draft.new(builds, X86), untidy=["duplicates"])
    for platform in (X86, WINDOWS):
        same = library(tmp_path, file_name("x", platform), platform=platform)
        report = verify(Draft.new({"a/x": same, "b/y": same}, platform), untidy=["duplicates"])
        assert "a/x and b/y have the same contents" in report["text"]


@pytest.mark.parametrize("platform", TAGS)
def test_a_hidden_second_owner_of_a_component(verify, tmp_path, platform):
    draft = Draft.of(built(platform, "pterun-0.1.0-cp312"))
    source = """static int Copy() asm("_ZN6pterun16OperatorRegistryEv");
    static int Copy() { return 0; } int use() { return Copy(); }"""
    name = file_name("copy", platform)
    draft.files[f"pterun/lib/{name}"] = library(tmp_path, name, source, platform=platform)
    verify(draft)
    report = verify(draft, "--packages", PACKAGES, faults=["owners"])
    assert "the operator registry has 2 owners: pterun/lib/libpterun" in report["text"]
    draft.files[f"pterun/lib/{name}"] = library(tmp_path, name, source, "-s", platform=platform)
    assert "is stripped" in verify(draft, "--packages", PACKAGES, unchecked=["owners"])["text"]


@pytest.mark.parametrize("platform", TAGS)
def test_a_second_owner_of_a_required_packages_component(verify, tmp_path, platform):
    draft = Draft.of(built(platform, "pterun_cuda-0.1.0+cu130"))
    source = 'int Copy() asm("_ZN6pterun16OperatorRegistryEv"); int Copy() { return 0; }'
    name = file_name("copy", platform)
    draft.files[f"pterun_cuda/lib/{name}"] = library(tmp_path, name, source, platform=platform)
    report = verify(draft, "--packages", PACKAGES, faults=["owners"])
    assert f"{name}: is a second owner of the operator registry, which pterun has" in report["text"]


def test_a_second_owner_of_what_a_library_exports(verify, tmp_path):
    source = "int answer() { return 42; } void start() {} void stop() {}"
    files = {"demo/libcore.so": library(tmp_path, "libcore.so", source)}
    files["demo/libuser.so"] = library(tmp_path, "libuser.so", CALLER, "libcore.so", BESIDE)
    files["demo/libcore-0123abcd.so"] = library(tmp_path, "twin.so", source + "int x;")
    verify(Draft.new(files, X86))
    files["demo/libcopy.so"] = library(tmp_path, "libcopy.so", source + CALLER)
    report = verify(Draft.new(files, X86), faults=["owners"])
    assert "libcopy.so: is a second owner of all that demo/libcore.so exports" in report["text"]


def test_a_build_for_each_version_of_a_dependency(verify, tmp_path):
    files = {}
    for version in (4, 5):
        core, ops = f"libcore{version}.so", f"libops{version}.so"
        source = f"int answer() {{ return {version}; }} void start() {{}} void stop() {{}}"
        files[f"demo/{core}"] = library(tmp_path, core, source + "void more() {}" * (version - 4))
        files[f"demo/{ops}"] = library(tmp_path, ops, CALLER, core, BESIDE)
    verify(Draft.new(files, X86), untidy=["owners"])


@pytest.mark.parametrize("platform", [X86, WINDOWS])
@pytest.mark.parametrize(
    ("requirement", "is_pinned"),
    [
        ("torch==2.13.*", True),
        ("Torch (==2.13.0+cu130)", True),
        ("torch~=2.13.1", True),
        ("torch>=2.13,<2.14; platform_system != 'Darwin'", True),
        ("torch>=2.13", False),
        ("torch~=2.13", False),
        ("torch>=2.12,<2.14", False),
        ("torch==2.13.*; extra == 'gpu'", False),
        ("torch", False),
        ("numpy", False),
    ],
)
def test_linking_torch_needs_a_pin(verify, tmp_path, torches, platform, requirement, is_pinned):
    name = file_name("c10", platform)
    c10 = library(tmp_path, name, "namespace c10 { void fail() {} }", platform=platform)
    for version in ("2.13.0", "2.13.1"):
        torch_with({name: c10}, platform, version).save(torches)
    source = "namespace c10 { void fail(); } void run() { c10::fail(); }"
    metadata = f"Requires-Dist: {requirement}\n"
    draft = holding(tmp_path, source, name, platform=platform, metadata=metadata)
    report = verify(draft, faults=[] if is_pinned else ["torch-pin"])
    assert is_pinned or "it must pin the minor" in report["text"]


def test_the_stable_abi_of_torch_needs_no_pin(verify, tmp_path):
    library(tmp_path, "libtorch_cpu.so", 'extern "C" void aoti_torch_empty() {}')
    source = 'extern "C" void aoti_torch_empty(); void run() { aoti_torch_empty(); }'
    verify(holding(tmp_path, source, "libtorch_cpu.so", metadata="Requires-Dist: torch>=2.10\n"))

    # The wheel's own function takes a type of torch's.
    own = "namespace torch::stable { struct Tensor {}; } void use(torch::stable::Tensor)"
    core = library(tmp_path, "libcore.so", f"{source} {own} {{}}", "libtorch_cpu.so")
    source += own + "; void op() { use({}); }"
    draft = holding(tmp_path, source, "libcore.so", "libtorch_cpu.so", BESIDE)
    draft.files["demo/libcore.so"] = core
    verify(draft)
    verify(holding(tmp_path, source, "libtorch_cpu.so"), faults=["undefined"])


def test_the_pin_must_be_the_torch_in_the_name(verify):
    draft = Draft.of(built(X86, "cclabel-0.1.0+cu130")).relabel("+cu130", "+cu130torch2.13")
    verify(draft.edit("METADATA", "torch>=2.4", "torch==2.13.*"))
    verify(draft.edit("METADATA", "torch==2.13.*", "torch==2.12.*"), faults=["torch-pin"])
    verify(draft.edit("METADATA", "torch==2.12.*", "torch==2.13.0+cu128"), faults=["cuda"])


@pytest.mark.parametrize("platform", [X86, WINDOWS])
def test_a_damaged_binary_gives_a_verdict(verify, run, tmp_path, platform):
    draft, generator = holding(tmp_path, platform=platform), random.Random(0)
    name = f"demo/{file_name('demo', platform)}"
    whole = draft.files[name]
    draft.files[name] = whole[:1500]
    assert "it is cut off" in verify(draft, faults=["binary"])["text"]
    statuses = set()
    for _ in range(80):
        data = draft.files[name] = bytearray(whole)
        for _ in range(8):
            data[generator.randrange(-2000, 1200)] = generator.choice((0, 1, 127, 255))
        statuses.add(run("verify", draft.save(tmp_path))[0])
    assert {1} <= statuses <= {0, 1, 2}
