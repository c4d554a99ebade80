torch_index: pypi
