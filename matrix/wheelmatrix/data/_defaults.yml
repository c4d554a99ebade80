# What every package is built for, unless its own file says otherwise.
cuda: [12.4, 12.6, 12.8, 12.9, 13.0, 13.2, 13.4]
min_python: 3.10
platforms: [linux, windows]
torch_index: pytorch
