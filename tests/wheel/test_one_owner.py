"""Each component is defined by exactly one shipped library, and by the right one."""

import pytest

import wheels

# Component: (a symbol that any copy of it has, its owner).
COMPONENTS = {
    "operator registry": ("_ZN6pterun16OperatorRegistryEv", "libpterun"),
    "backend registry": ("_ZN6pterun15BackendRegistryEv", "libpterun"),
    "thread pool": ("_ZN6pterun7callers5AllowEiib", "libpterun_threadpool"),
    "matrix kernel": ("_ZN6pterun8MultiplyERKNS_4GemmE", "libpterun_kernels"),
    "XNNPACK translator": ("_ZN6pterun7xnnpack6Values6ExportEv", "libpterun_backend_xnnpack"),
}


def check_one_owner(wheel, component):
    symbol, owner = COMPONENTS[component]
    symbols = {name: wheels.defined_symbols(binary) for name, binary in wheel.binaries.items()}
    assert all(symbols.values()), "a stripped binary could hold a copy unseen"
    owners = sorted(name for name, defined in symbols.items() if symbol in defined)
    assert owners, f"nothing defines {symbol}, so its count proves nothing"
    assert len(owners) == 1, f"the {component} has {len(owners)} owners: {', '.join(owners)}"
    assert owners == [wheel.library(owner)]


@pytest.mark.parametrize("wheel", wheels.ALL, ids=lambda wheel: wheel.path.name)
@pytest.mark.parametrize("component", COMPONENTS)
def test_one_owner(wheel, component):
    check_one_owner(wheel, component)


@pytest.mark.parametrize("cuda", wheels.CUDA, ids=lambda wheel: wheel.path.name)
def test_one_owner_across_both_wheels(cuda):
    base = next(wheel for wheel in wheels.ALL if wheel.platform == cuda.platform)
    binaries = base.binaries | cuda.binaries
    symbols = {name: wheels.defined_symbols(binary) for name, binary in binaries.items()}
    expected = {symbol: base.library(owner) for symbol, owner in COMPONENTS.values()}
    expected["_ZN6pterun4cuda6Driver3GetEv"] = cuda.library("libpterun_backend_cuda")
    for symbol, owner in expected.items():
        assert [name for name, defined in symbols.items() if symbol in defined] == [owner]


@pytest.mark.parametrize("wheel", wheels.from_environment("DUPLICATED"), ids=lambda w: w.platform)
@pytest.mark.parametrize("component", COMPONENTS)
def test_a_duplicated_build_fails_the_check(wheel, component):
    with pytest.raises(
        AssertionError, match=f"the {component} has 2 owners: .*libpterun_everything"
    ):
        check_one_owner(wheel, component)
