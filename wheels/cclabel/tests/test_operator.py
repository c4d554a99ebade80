"""The installed wheel in real torch, on the CPU."""

import re

import pytest
import torch
from masks import MASKS
from reference import assert_labels

import cclabel

NOISE = torch.from_numpy(MASKS["width 65"])


@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("name", MASKS)
def test_labels_equal_scipys(name, connectivity):
    mask = torch.from_numpy(MASKS[name])
    assert_labels(cclabel.label(mask, connectivity), mask, connectivity)


@pytest.mark.parametrize(
    "mask",
    [
        NOISE[0],
        NOISE.permute(2, 0, 1),
        NOISE[1:, ::2, 3::3],
        NOISE[:1, :1].expand(4, 5, -1),
        NOISE[1].T.to(torch.uint8),
    ],
)
def test_any_strides_and_the_default_connectivity(mask):
    assert_labels(cclabel.label(mask), mask, 8)


@pytest.mark.parametrize("shape", [(0, 4), (4, 0), (0, 3, 3), (2, 0, 0)])
def test_no_pixels(shape):
    labels = cclabel.label(torch.zeros(shape, dtype=torch.bool))
    assert (labels.shape, labels.dtype) == (shape, torch.int32)


def test_torchs_own_checks_of_an_operator():
    torch.library.opcheck(torch.ops.cclabel.label.default, (NOISE.transpose(1, 2), 4))


def test_it_compiles_as_one_graph_for_any_size():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(
        lambda x: cclabel.label(x > 0, 4), backend=backend, fullgraph=True, dynamic=True
    )
    for name in ("width 65", "width 33"):
        mask = torch.from_numpy(MASKS[name])
        assert_labels(compiled(mask.float()), mask, 4)
    (graph,) = graphs
    assert "cclabel.label" in graph.code


@pytest.mark.parametrize(
    ("mask", "connectivity", "kind", "message"),
    [
        (NOISE.numpy(), 8, TypeError, "is of type ndarray, but must be a tensor"),
        (NOISE.float(), 8, TypeError, "is torch.float32, but must be bool or uint8"),
        (NOISE.to_sparse(), 8, TypeError, "must be a dense tensor"),
        (NOISE[0, 0], 8, ValueError, "has shape [65], but must be [H, W] or [N, H, W]"),
        (NOISE[None], 8, ValueError, "has shape [1, 3, 12, 65]"),
        (NOISE, 6, ValueError, "the connectivity is 6, but must be 4 or 8"),
        (NOISE, "8", ValueError, "the connectivity is '8'"),
        (NOISE, 8.0, ValueError, "the connectivity is 8.0"),
        (NOISE[0, :1, :1].expand(2**16, 2**15), 8, ValueError, "at most 2147483647 pixels"),
    ],
)
def test_bad_arguments(mask, connectivity, kind, message):
    with pytest.raises(kind, match=re.escape(message)):
        cclabel.label(mask, connectivity)


def test_the_operator_checks_its_arguments_when_called_directly():
    with pytest.raises(TypeError, match="must be bool or uint8"):
        torch.ops.cclabel.label(NOISE.int())
