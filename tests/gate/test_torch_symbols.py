"""A wheel's torch symbols, against real libraries that stand in for torch's."""

import pytest
from making import ARM, TAGS, X86, file_name, holding, library, torch_with

PIN = "Requires-Dist: torch==2.13.*\n"
DECLARATIONS = "#include <string>\nnamespace c10 { void fail(std::string) %s }"
USER = DECLARATIONS % ";" + 'void run() { c10::fail("x"); }'


def c10(folder, platform, *flags, source=DECLARATIONS % "{}"):
    name = file_name("c10", platform)
    return {name: library(folder, name, source, *flags, platform=platform)}


def user(folder, platform, metadata=PIN):
    c10(folder, platform)
    return holding(folder, USER, file_name("c10", platform), platform=platform, metadata=metadata)


@pytest.mark.parametrize("platform", TAGS)
def test_a_torch_with_the_other_cxx_abi(verify, tmp_path, torches, platform):
    wheel = user(tmp_path, platform)
    torch_with(c10(tmp_path, platform), platform).save(torches)
    assert "looked up in torch-2.13.0" in verify(wheel)["notes"][-1]

    old_abi = c10(tmp_path, platform, "-D_GLIBCXX_USE_CXX11_ABI=0")
    torch_with(old_abi, platform, "2.13.1").save(torches)
    text = verify(wheel, faults=["torch-symbols"])["text"]
    assert "needs _ZN3c104failENSt7__cxx11" in text
    assert f"torch-2.13.1-cp311-cp311-{TAGS[platform]}.whl does not have" in text


def test_an_arm_wheel_is_held_to_arms_torch(verify, tmp_path, torches):
    wheels = {platform: user(tmp_path, platform) for platform in (X86, ARM)}
    torch_with(c10(tmp_path, X86), X86).save(torches)
    torch_with(c10(tmp_path, ARM, source="void other() {}"), ARM).save(torches)
    verify(wheels[X86])
    verify(wheels[ARM], faults=["torch-symbols"])


@pytest.mark.parametrize("is_reached", [True, False])
def test_only_libraries_that_it_loads_count(verify, tmp_path, torches, is_reached):
    wheel, definition = user(tmp_path, X86), DECLARATIONS % "{}"
    libraries = {"libtorch_cpu.so": library(tmp_path, "libtorch_cpu.so", definition)}
    links = ["-Wl,--no-as-needed", "libtorch_cpu.so"] if is_reached else []
    torch_with(libraries | c10(tmp_path, X86, *links, source=""), X86).save(torches)
    verify(wheel, faults=[] if is_reached else ["torch-symbols"])


def test_a_library_that_torch_lacks(verify, tmp_path, torches):
    wheel = user(tmp_path, X86)
    torch_with({}, X86).save(torches)
    assert "needs libc10.so, which torch" in verify(wheel, faults=["torch-symbols"])["text"]


def test_without_the_cells_torch_it_cannot_check(verify, tmp_path, torches):
    wheel = user(tmp_path, X86, "Requires-Dist: torch==2.13.0+cu130\n")
    torch_with(c10(tmp_path, X86), X86, "2.12.0").save(torches)
    assert "has no torch==2.13.0 on CUDA 13.0" in verify(wheel, unchecked=["torch-symbols"])["text"]
    torch_with(c10(tmp_path, X86), X86, cuda=None).save(torches)
    assert "built for the CPU" in verify(wheel, unchecked=["torch-symbols"])["text"]


@pytest.mark.parametrize(
    ("declaration", "symbol"),
    [
        ("void left_out(c10::Tensor = {})", "_Z8left_outN3c106TensorE"),
        ("void left_out()", "_Z8left_outv"),
        ('extern "C" void left_out()', "left_out"),
    ],
)
def test_a_source_that_was_left_out(verify, tmp_path, torches, declaration, symbol):
    torch_with(c10(tmp_path, X86), X86).save(torches)
    source = (
        f"{USER} namespace c10 {{ struct Tensor {{}}; }} {declaration}; void f() {{ left_out(); }}"
    )
    draft = holding(tmp_path, source, "libc10.so", metadata=PIN)
    text = verify(draft, faults=["undefined"])["text"]
    assert f"needs {symbol}, which nothing that it links defines" in text


def test_torch_may_define_symbols_of_any_name(verify, tmp_path, torches):
    blas = 'extern "C" void sgemm_()'
    torch_with(c10(tmp_path, X86, source=DECLARATIONS % "{}" + blas + "{}"), X86).save(torches)
    verify(holding(tmp_path, f"{USER} {blas}; void f() {{ sgemm_(); }}", "libc10.so", metadata=PIN))
