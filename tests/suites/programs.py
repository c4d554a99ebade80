"""The committed programs and eager PyTorch's answers for them."""

from pathlib import Path

import numpy as np

import pterun

FOLDER = Path(__file__).parents[1] / "fixtures" / "programs"

# "plugins" needs an operator and a backend that the wheel does not have. "lost_view" is broken.
RUNNABLE = sorted({path.stem for path in FOLDER.glob("*.pte")} - {"plugins", "lost_view"})
DELEGATED = "xnnpack_resnet"


def path(name):
    return FOLDER / f"{name}.pte"


def load(name, **options):
    data = FOLDER / f"{name}.ptd"
    return pterun.load(path(name), data=data if data.exists() else None, **options)


def stored(name):
    with np.load(FOLDER / f"{name}.npz") as arrays:
        return dict(arrays)


def calls(name):
    """A list of (inputs, expected outputs)."""
    arrays = stored(name)

    def values(prefix):
        keys = [key for key in arrays if key.startswith(prefix)]
        return [arrays[key].item() if key.endswith("_number") else arrays[key] for key in keys]

    count = len({key.split("_")[0] for key in arrays if key.startswith("call")})
    return [(values(f"call{i}_in"), values(f"call{i}_out")) for i in range(count)]


def assert_matches(actual, expected, label=""):
    assert type(actual) is type(expected), label
    if not isinstance(expected, np.ndarray):
        assert actual == expected, label
        return
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), label
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, err_msg=label)
        return
    # Element by element, so that one large value cannot hide errors in the small ones.
    tolerance = {2: 1e-3, 4: 1e-5, 8: 1e-12}[expected.dtype.itemsize]
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, err_msg=label)


def assert_as_close_as_upstream(actual, simulated, upstream, label=""):
    """Integer arithmetic rounds differently from its simulation, so no engine matches that."""
    assert (actual.dtype, actual.shape) == (simulated.dtype, simulated.shape), label
    # Room for a few elements to land on the next step, where upstream has none.
    slack = 2e-3 * np.linalg.norm(simulated)
    allowed = 1.25 * np.linalg.norm(upstream - simulated) + slack
    assert np.linalg.norm(actual - simulated) <= allowed, label


def assert_program_matches(name, program=None):
    program = program or load(name)
    arrays = stored(name)
    labels = arrays["labels"]
    for call, (inputs, expected) in enumerate(calls(name)):
        outputs = program(*inputs)
        assert len(outputs) == len(expected)
        for index, (actual, wanted) in enumerate(zip(outputs, expected, strict=True)):
            label = f"{name} output {index} {labels[index] if len(labels) else ''}"
            if (upstream := arrays.get(f"call{call}_upstream{index}")) is not None:
                assert_as_close_as_upstream(actual, wanted, upstream, label)
            else:
                assert_matches(actual, wanted, label)
