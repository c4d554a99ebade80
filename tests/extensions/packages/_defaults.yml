cuda: [13.0]
min_python: 3.10
platforms: [linux]
torch_index: pypi
