"""The gate on libraries that real compilers made."""

import random

import pytest
from making import (
    ARM,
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

CALLER = "int answer(); int twice() { return 2 * answer(); }"


@pytest.mark.parametrize("tag", TAGS)
@pytest.mark.parametrize("platform", TAGS)
def test_the_machine_must_be_the_tags(verify, tmp_path, platform, tag):
    draft = holding(tmp_path, platform=platform, tag=tag)
    report = verify(draft, faults=[] if platform == tag else ["machine"])
    assert platform == tag or f"but the tag is {TAGS[tag]}" in report["text"]


def test_native_code_marked_pure(verify, tmp_path):
    marked = holding(tmp_path).edit("WHEEL", "false", "true")
    assert "Root-Is-Purelib: true" in verify(marked, faults=["purelib"])["text"]
    assert (
        "the platform tag is any" in verify(holding(tmp_path, tag=None), faults=["purelib"])["text"]
    )
    hidden = Draft.new({"demo-1.0.data/purelib/data.bin": library(tmp_path, "libx.so")}, X86)
    assert "data.bin: is native code, but lies under" in verify(hidden, faults=["purelib"])["text"]


def test_an_extension_for_another_python(verify, tmp_path):
    files = {"demo/_c.cpython-311-x86_64-linux-gnu.so": library(tmp_path, "libx.so")}
    verify(Draft.new(files, X86, python="cp311-cp311"))
    report = verify(Draft.new(files, X86, python="cp312-cp312"), faults=["python"])
    assert "is built for cp311, but the tag is cp312" in report["text"]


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


@pytest.mark.parametrize("kind", ["--enable-new-dtags", "--disable-new-dtags"])
@pytest.mark.parametrize(
    ("path", "problem"),
    [
        ("$ORIGIN:${ORIGIN}/../torch/lib:$ORIGIN/../../..", None),
        ("$ORIGIN:/opt/cuda/lib", "'/opt/cuda/lib' is absolute"),
        ("$ORIGIN/../_solib_k8/_U", "leads into the build tree"),
        ("$ORIGIN/../../build/lib", "leads into the build tree"),
        ("$ORIGIN/../../../../../src", "leads out of the environment"),
        ("lib", "depends on the working folder"),
        ("$$ORIGIN", "depends on the working folder"),
    ],
)
def test_search_paths(verify, tmp_path, kind, path, problem):
    draft = holding(tmp_path, "int x;", f"-Wl,{kind},-rpath,{path}")
    assert (problem or "") in verify(draft, faults=["search-path"] if problem else [])["text"]


@pytest.mark.parametrize("platform", TAGS)
def test_a_library_that_is_neither_shipped_nor_allowed(verify, tmp_path, platform):
    name = file_name("helper", platform)
    helper = library(tmp_path, name, platform=platform)
    draft = holding(tmp_path, CALLER, name, platform=platform)
    assert f"needs {name}, which is neither" in verify(draft, faults=["needed"])["text"]
    verify(draft, "--allow=*helper.*")
    (folder := tmp_path / "packages" / "demo").mkdir(parents=True)
    (folder / "package.yml").write_text(
        f"name: demo\nversion: 1.0\ncuda: false\nallowed_libraries: {name}\n"
        "build_matrix: {platforms: linux windows linux_aarch64}"
    )
    verify(draft, "--packages", folder.parent)
    draft.files[f"demo/{name.upper() if platform == WINDOWS else name}"] = helper
    verify(draft)


def test_a_library_of_a_package_that_it_requires(verify, tmp_path):
    library(tmp_path, "libhelper.so")
    linked = CALLER, "libhelper.so", "-Wl,-rpath,$ORIGIN/../big_helper/lib"
    verify(holding(tmp_path, *linked, metadata="Requires-Dist: big-helper\n"))
    verify(holding(tmp_path, *linked), faults=["needed"])


def test_two_libraries_with_one_soname_or_the_same_contents(verify, tmp_path):
    first, second = (library(tmp_path, "libx.so", f"int {x};", "-Wl,-soname,libx.so") for x in "ab")
    report = verify(Draft.new({"a/x": first, "b/y": second}, X86), faults=["duplicates"])
    assert "a/x and b/y have the same SONAME libx.so" in report["text"]
    for platform in (X86, WINDOWS):
        same = library(tmp_path, file_name("x", platform), platform=platform)
        report = verify(Draft.new({"a/x": same, "b/y": same}, platform), faults=["duplicates"])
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


def test_a_second_owner_of_what_a_library_exports(verify, tmp_path):
    source = "int answer() { return 42; } void start() {} void stop() {}"
    files = {"demo/libcore.so": library(tmp_path, "libcore.so", source)}
    files["demo/libuser.so"] = library(tmp_path, "libuser.so", CALLER, "libcore.so")
    files["demo/libcore-0123abcd.so"] = library(tmp_path, "twin.so", source + "int x;")
    verify(Draft.new(files, X86))
    files["demo/libcopy.so"] = library(tmp_path, "libcopy.so", source + CALLER)
    report = verify(Draft.new(files, X86), faults=["owners"])
    assert "libcopy.so: is a second owner of all that demo/libcore.so exports" in report["text"]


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


def test_the_pin_must_be_the_torch_in_the_name(verify):
    draft = Draft.of(built(X86, "cclabel-0.1.0+cu130")).relabel("+cu130", "+cu130torch2.13")
    verify(draft.edit("METADATA", "torch>=2.4", "torch==2.13.*"))
    verify(draft.edit("METADATA", "torch==2.13.*", "torch==2.12.*"), faults=["torch-pin"])


@pytest.mark.parametrize("platform", [X86, WINDOWS])
def test_a_damaged_binary_gives_a_verdict(verify, run, tmp_path, platform):
    draft, generator = holding(tmp_path, platform=platform), random.Random(0)
    name = f"demo/{file_name('demo', platform)}"
    whole = draft.files[name]
    draft.files[name] = whole[:1500]
    assert "cannot be read" in verify(draft, unchecked=["binary"])["text"]
    statuses = set()
    for _ in range(80):
        data = draft.files[name] = bytearray(whole)
        for _ in range(8):
            data[generator.randrange(-2000, 1200)] = generator.choice((0, 1, 127, 255))
        statuses.add(run("verify", draft.save(tmp_path))[0])
    assert {2} <= statuses <= {0, 1, 2}
