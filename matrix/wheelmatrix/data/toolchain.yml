# What a package can be compiled for. The first three repeat tools/versions.bzl.
cuda: [12.4, 12.6, 12.8, 12.9, 13.0, 13.2, 13.4]
python: [3.10, 3.11, 3.12, 3.13, 3.14, 3.14t, 3.15]
python_only_for:
  3.15: [linux]

# Before these lines, nvcc refuses the GCC that cross-builds for the platform.
oldest_nvcc:
  linux_aarch64: 12.8

# What `torch_index: pytorch` stands for.
pytorch_index: https://download.pytorch.org/whl
