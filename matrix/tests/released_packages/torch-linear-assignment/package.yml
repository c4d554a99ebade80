# Drafted from what setup.py does for torch 2.13.0 on CUDA 13.0.
name: torch-linear-assignment
version: 0.0.6
links_torch: true
source:
  pypi: torch_linear_assignment-0.0.6.tar.gz
  sha256: 6aad76d3c976b40cf1572e81bed8aedbeafdacb817f290e137c7a76ad58fcd23
build_matrix:
  platforms: [linux, windows, linux_aarch64]
  cuda: [12.4, 13.0]
  torch: [2.6, 2.13]
dependencies: [torch>=1.12.0, scipy>=1.6.0]
licenses: [LICENSE]
python_files:
  torch_linear_assignment: torch_linear_assignment
extensions:
  torch_linear_assignment._backend:
    sources:
    - src/torch_linear_assignment_cuda.cpp
    - src/torch_linear_assignment_cuda_kernel.cu
    cxx_flags: [-O3]
