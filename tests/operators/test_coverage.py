import torch
import upstream

import pterun


def test_every_operator_of_upstreams_wheel_is_here():
    names = upstream.operator_names()
    assert len(names) == 274
    assert names - pterun.Runtime.get().operator_registry.operator_names == set()


def test_core_aten_is_covered():
    have = pterun.Runtime.get().operator_registry.operator_names
    stems = {name.removeprefix("aten::").partition(".")[0].removesuffix("_copy") for name in have}
    core = set()
    for name in torch._C._dispatch_get_all_op_names():
        stem, _, overload = name.removeprefix("aten::").partition(".")
        packet = getattr(torch.ops.aten, stem, None) if name.startswith("aten::") else None
        if packet and torch.Tag.core in getattr(packet, overload or "default").tags:
            core.add(stem.removesuffix("_copy"))
    assert len(core) > 150
    # These are about memory, of which a file says nothing.
    assert core - stems == {"resize_", "sym_is_contiguous", "sym_storage_offset", "sym_stride"}
