import numpy as np
import torch
from scipy import ndimage


def assert_labels(labels, mask, connectivity):
    """scipy numbers components by first pixel too, so the labels must be equal, not just alike."""
    assert (labels.dtype, labels.shape, labels.device) == (torch.int32, mask.shape, mask.device)
    structure = ndimage.generate_binary_structure(2, connectivity // 4)
    images = mask.cpu().numpy().reshape(-1, *mask.shape[-2:])
    expected = np.stack([ndimage.label(image, structure)[0] for image in images])
    np.testing.assert_array_equal(labels.cpu().numpy().reshape(images.shape), expected)
