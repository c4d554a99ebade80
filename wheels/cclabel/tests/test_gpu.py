"""The installed wheel on a real GPU. Plain pytest runs it too, with a CUDA build of torch."""

import pytest
import torch
from masks import MASKS
from reference import assert_labels

import cclabel


@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("name", MASKS)
def test_labels_equal_scipys(name, connectivity):
    mask = torch.from_numpy(MASKS[name]).cuda()
    assert_labels(cclabel.label(mask, connectivity), mask, connectivity)


@pytest.mark.parametrize("device", range(torch.cuda.device_count()))
def test_a_large_strided_mask_on_another_stream(device):
    with torch.cuda.stream(stream := torch.cuda.Stream(device)):
        torch.cuda._sleep(10**8)  # Kernels on any other stream would run before the mask exists.
        mask = (torch.rand(2, 2048, 2050, device=device) < 0.41).transpose(1, 2)
        labels = cclabel.label(mask)
    stream.synchronize()
    assert_labels(labels, mask, 8)


def test_it_compiles():
    mask = torch.from_numpy(MASKS["snake"]).cuda()
    assert_labels(torch.compile(cclabel.label, backend="aot_eager", fullgraph=True)(mask), mask, 8)
