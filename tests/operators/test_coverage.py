import upstream

import pterun


def test_every_operator_of_upstreams_wheel_is_here():
    names = upstream.operator_names()
    assert len(names) == 274
    assert names - pterun.Runtime.get().operator_registry.operator_names == set()
