"""What the gate holds a package to that has promised a stable ABI."""

import pytest
from making import X86, Draft, holding, library, module, torch_with

SHIM = 'extern "C" void aoti_torch_new()'


@pytest.fixture
def promising(tmp_path):
    def promising(keys):
        (folder := tmp_path / "packages/demo").mkdir(parents=True)
        (folder / "package.yml").write_text(f"name: demo\nversion: 1.0\n{keys}\n")
        return f"--packages={folder.parent}"

    return promising


@pytest.mark.parametrize(
    ("symbol", "faults"),
    [
        ("PyLong_FromLong", []),
        ("PyOS_BeforeFork", []),
        # Every Python exports these two, but the stable ABI has just the first, and from 3.11.
        ("PyObject_GetBuffer", ["undefined"]),
        ("PyCode_Addr2Line", ["undefined"]),
    ],
)
def test_pythons_limited_api(verify, promising, tmp_path, symbol, faults):
    source = f'extern "C" void {symbol}(); void f() {{ {symbol}(); }}'
    draft = Draft.new({"demo/_c.so": module(tmp_path, "_c", source)}, X86, python="cp310-abi3")
    verify(draft)
    option = promising("cuda: false\nlinks_python: true\nstable_abi: {python: 3.10}")
    text = verify(draft, option, faults=faults)["text"]
    assert not faults or f"{symbol}, which the stable ABI of Python 3.10 does not have" in text


@pytest.fixture
def check(verify, promising, tmp_path, torches):
    """Of the torches, only 2.13 has the function."""
    for version, source in {
        "2.12.0": "",
        "2.13.0": SHIM + "{} namespace c10 { void f() {} }",
    }.items():
        libraries = {"libtorch_cpu.so": library(tmp_path, "libtorch_cpu.so", source)}
        torch_with(libraries, X86, version).save(torches)
    option = promising(
        "stable_abi: {torch: 2.12}\nsource: {folder: .}\nextensions: {demo._C: {sources: a.cc}}"
    )

    def check(requirement, faults, source=SHIM + "; void g() { aoti_torch_new(); }"):
        keys = {"metadata": f"Requires-Dist: {requirement}\n", "version": "1.0+cu130"}
        return verify(holding(tmp_path, source, "libtorch_cpu.so", **keys), option, faults=faults)

    return check


def test_the_oldest_torch_that_it_admits_must_have_each_function(check):
    assert "looked up in torch-2.13.0" in check("torch>=2.13", [])["notes"][-1]
    assert "aoti_torch_new, which torch-2.12.0" in check("torch>=2.12", ["torch-symbols"])["text"]
    assert "must require torch>=2.12" in check("torch", ["torch-pin"])["text"]


def test_torchs_cpp_abi_breaks_the_promise(check):
    source = "namespace c10 { void f(); } void g() { c10::f(); }"
    assert (
        "needs _ZN3c101fEv, of torch's C++" in check("torch>=2.13", ["torch-pin"], source)["text"]
    )
