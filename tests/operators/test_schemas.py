"""The operator table has the argument names and the traits that PyTorch and ExecuTorch declare."""

import ctypes
import importlib
from pathlib import Path

import pytest
import torch
from sweep import OPERATORS

import pterun

IMPURE, VIEW, ELEMENTWISE = 4, 32, 256
DECLARING_MODULES = [
    "exir.passes._device_copy_ops_registry",
    "exir.passes._quant_patterns_and_replacements",
    "exir.passes.dim_order_ops_registry",
    "exir.passes.executorch_prim_ops_registry",
    "extension.llm.custom_ops.custom_ops",
    "extension.llm.custom_ops.model_sharding",
    "extension.llm.custom_ops.op_tile_crop_aot",
    "kernels.quantized",
]
# The emitter writes these itself, or only ExecuTorch's runtime has them.
UNDECLARED = {
    "executorch_prim::et_copy_index.tensor",
    "executorch_prim::et_view.default",
    "executorch_prim::floordiv.int",
    "executorch_prim::mod.int",
}


class Definition(ctypes.Structure):
    _fields_ = (
        ("struct_size", ctypes.c_size_t),
        ("name", ctypes.c_char_p),
        ("arguments", ctypes.c_char_p),
        ("flags", ctypes.c_uint32),
    )


@pytest.fixture(scope="module")
def definitions():
    library = ctypes.CDLL(str(Path(pterun.__file__).parent / "lib" / "libpterun.so.0"))
    library.pterun_find_operator.restype = ctypes.c_void_p
    found = {name: ctypes.POINTER(Definition)() for name in OPERATORS}
    for name, pointer in found.items():
        assert library.pterun_find_operator(name.encode(), ctypes.byref(pointer)) is None
    return {name: pointer.contents for name, pointer in found.items()}


@pytest.fixture(scope="module")
def overloads():
    for module in DECLARING_MODULES:
        importlib.import_module(f"executorch.{module}")
    found = {}
    for name in OPERATORS:
        space, _, rest = name.partition("::")
        operator, _, overload = rest.partition(".")
        packet = getattr(getattr(torch.ops, space), operator, None)
        if hasattr(packet, overload or "default"):
            found[name] = getattr(packet, overload or "default")
    return found


def with_trait(definitions, trait):
    return {name for name in definitions if definitions[name].flags & trait}


def tagged(overloads, tag):
    return {name for name, overload in overloads.items() if tag in overload.tags}


def test_the_arguments_have_their_schemas_names(definitions, overloads):
    assert set(OPERATORS) - overloads.keys() == UNDECLARED
    declared = {
        name: [a.name + "!" * a.is_write for a in overload._schema.arguments if not a.is_out]
        for name, overload in overloads.items()
    }
    assert {name: definitions[name].arguments.decode().split() for name in declared} == declared


def test_the_traits_agree_with_pytorchs_tags(definitions, overloads):
    assert tagged(overloads, torch.Tag.nondeterministic_seeded) == with_trait(definitions, IMPURE)
    # PyTorch leaves these two tags off many of its generated overloads.
    assert tagged(overloads, torch.Tag.pointwise) <= with_trait(definitions, ELEMENTWISE)
    assert tagged(overloads, torch.Tag.view_copy) - with_trait(definitions, VIEW) == {
        # Copies in eager too.
        "aten::lift_fresh_copy.out",
        "aten::slice_scatter.out",
        # A view that changes what it shows.
        "aten::_conj_copy.out",
        # Views in units of another size.
        "aten::view_as_complex_copy.out",
        "aten::view_as_real_copy.out",
    }
