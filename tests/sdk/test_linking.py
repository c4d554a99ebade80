"""C++ programs that are built against the installed wheel."""

import re
import shutil
from pathlib import Path

import generation
import numpy as np
import programs
import projects
import pytest
import signatures
from projects import EXAMPLES, SOURCES, run

import pterun

PACKAGE = Path(pterun.__file__).parent
HEADERS = sorted(path.name for path in (PACKAGE / "include" / "pterun").iterdir())
CC, CXX = projects.compilers()
STRICT = "-Wall -Wextra -Wpedantic -Werror"
DROP_UNUSED = "-Wl,--as-needed -Wl,--gc-sections"


@pytest.mark.parametrize("header", HEADERS)
def test_each_header_compiles_alone(header, tmp_path):
    (source := tmp_path / "source").write_text(f"#include <pterun/{header}>\nint not_empty;\n")
    common = [*STRICT.split(), "-fsyntax-only", f"-I{PACKAGE}/include", source]
    run(CXX, "-std=c++17", "-xc++", *common)
    if header not in ("pterun.h", "value.h"):
        run(CC, "-std=c11", "-xc", *common)


@pytest.fixture(scope="module", params=[0, 1], ids="cxx11_abi={}".format)
def run_model(request, tmp_path_factory):
    """Built against an environment that has moved, which then moves again with the program."""
    first, second = (tmp_path_factory.mktemp("place") / name for name in ("an env", "env"))
    package = shutil.copytree(PACKAGE, first / "site-packages" / "pterun")
    folder = projects.build(
        EXAMPLES / "cpp", tmp_path_factory.mktemp("build"), package,
        f"-DCMAKE_CXX_FLAGS={STRICT} -ffunction-sections -D_GLIBCXX_USE_CXX11_ABI={request.param}",
        f"-DCMAKE_EXE_LINKER_FLAGS={DROP_UNUSED}", f"-DCMAKE_INSTALL_PREFIX={first}",
    )  # fmt: skip
    assert "whole-archive" not in (folder / "build.ninja").read_text()
    run("cmake", "--install", folder)
    return first.rename(second) / "bin" / "run_model"


@pytest.mark.parametrize(
    "name", ["resnet", "encoder_dynamic", "rearrange", "unary", "symbolic", "channels_last"]
)
def test_outputs_equal_pythons_bit_for_bit(run_model, name, tmp_path):
    inputs, _ = programs.calls(name)[0]
    files = projects.save([np.array(x, order="F") for x in inputs], tmp_path)
    printed = run(run_model, programs.path(name), *files).stdout
    for actual, expected in zip(projects.parse(printed), programs.load(name)(*inputs), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("name", ["numbers", "external_weights", programs.DELEGATED])
def test_inputs_are_zeros_without_files(run_model, name):
    inputs = [x * 0 if isinstance(x, np.ndarray) else x for x in programs.calls(name)[0][0]]
    weights = programs.FOLDER.glob(f"{name}.ptd")
    printed = run(run_model, programs.path(name), *weights).stdout
    for actual, expected in zip(projects.parse(printed), programs.load(name)(*inputs), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_the_token_loop(run_model):
    prompt, answer = generation.ANSWERS[1]
    printed = run(run_model.with_name("generate"), generation.path("prefill_and_decode"), *prompt)
    assert list(map(int, printed.stdout.split())) == answer
    assert printed.stderr.endswith(" tokens/s\n")


def test_inputs_go_by_name(run_model, tmp_path):
    x, a, b = projects.save([signatures.X, signatures.A, signatures.B], tmp_path)
    program = signatures.path("calls_1_6_0")
    (output,) = projects.parse(run(run_model, program, f"a={a}", x, f"b={b}").stdout)
    np.testing.assert_array_equal(output, signatures.X * signatures.A - signatures.B)
    assert "could be swapped" in run(run_model, program, x, a, b, check=False).stderr


def test_mistakes_are_one_line(run_model, tmp_path):
    (wrong,) = projects.save([np.zeros((2, 5), np.float32)], tmp_path)
    (short := tmp_path / "short.npy").write_bytes(wrong.read_bytes()[:-1])
    for file, message in {
        wrong: "forward: input 0 has shape [2, 5], but must have shape [2, 4]",
        short: f"{short} is cut off",
    }.items():
        result = run(run_model, programs.path("linear"), file, check=False)
        assert (result.returncode, result.stderr) == (1, f"run_model: {message}\n")


@pytest.fixture(scope="module")
def components(tmp_path_factory):
    folder, flags = tmp_path_factory.mktemp("build"), f"-DCMAKE_EXE_LINKER_FLAGS={DROP_UNUSED}"
    return projects.build(SOURCES / "components", folder, PACKAGE, flags)


def test_the_runtime_alone_loads_a_program_and_says_what_to_link(components):
    result = run(components / "with_runtime", programs.path("linear"), check=False)
    assert result.stdout == "loaded\n"
    assert result.stderr == (
        "forward: needs the operators [aten::addmm.out, aten::permute_copy.out], which this process"
        " does not have; link pterun::kernels (libpterun_kernels)\n"
    )
    result = run(components / "with_runtime", programs.path(programs.DELEGATED), check=False)
    assert re.findall(r"link (\S+)", result.stderr) == [
        "pterun::kernels",
        "pterun::backend_xnnpack",
    ]


def test_each_component_adds_its_part(components):
    assert run(components / "with_kernels", programs.path("linear")).stdout == "loaded\nready\n"
    result = run(components / "with_kernels", programs.path(programs.DELEGATED), check=False)
    assert re.findall(r"link (\S+)", result.stderr) == ["pterun::backend_xnnpack"]
    run(components / "with_backend_xnnpack", programs.path(programs.DELEGATED))


@pytest.mark.parametrize(
    ("request_", "complaint"),
    [
        (f"{pterun.__version__} EXACT", None),
        ("0.0.1", None),
        ("99", "compatible"),
        ("0.0.1...0.0.2", "compatible"),
        ("COMPONENTS vulkan", "has no component vulkan"),
        ("COMPONENTS backend_cuda", "pterun-cuda"),
    ],
)
def test_versions_and_components(request_, complaint, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.19)\nproject(x NONE)\n"
        f"find_package(pterun {request_} REQUIRED)\n"
    )
    prefix = f"-DCMAKE_PREFIX_PATH={PACKAGE.parent}"
    result = run("cmake", "-S", tmp_path, "-B", tmp_path / "build", prefix, check=not complaint)
    assert not complaint or (result.returncode and complaint in result.stderr)


def test_pkg_config_keeps_the_libraries(tmp_path):
    env = projects.environment(PKG_CONFIG_PATH=f"{PACKAGE}/lib/pkgconfig")
    assert run("pkg-config", "--modversion", "pterun", env=env).stdout.strip() == pterun.__version__
    flags = run("pkg-config", "--cflags", "--libs", "pterun", env=env).stdout.split()
    source = SOURCES / "components" / "load.c"
    run(CC, *DROP_UNUSED.split(), source, *flags, "-o", tmp_path / "load")
    assert run(tmp_path / "load", programs.path(programs.DELEGATED)).stdout == "loaded\nready\n"
