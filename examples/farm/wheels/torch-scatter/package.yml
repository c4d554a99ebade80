# Drafted for torch 2.13.0 on CUDA 13.0, with the fast recipe, since its setup.py only lists
#   sources.
name: torch_scatter
version: 2.1.2
links_torch: true
source:
  pypi: torch_scatter-2.1.2.tar.gz
  sha256: 69b3aa435f2424ac6a1bfb6ff702da6eb73b33ca0db38fb26989c74159258e47
build_matrix:
  platforms: [linux, windows, linux_aarch64]
dependencies:
- pytest; extra == "test"
- pytest-cov; extra == "test"
licenses: [LICENSE]
python_files:
  torch_scatter: torch_scatter
leave_out: []
extensions:
  torch_scatter._scatter_cpu:
    sources: [csrc/cpu/scatter_cpu.cpp, csrc/scatter.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_scatter._scatter_cuda:
    sources: [csrc/cpu/scatter_cpu.cpp, csrc/cuda/scatter_cuda.cu, csrc/scatter.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    nvcc_flags: [-O3, --expt-relaxed-constexpr]
    link_flags: [-s]
    abi_suffix: false
  torch_scatter._segment_coo_cpu:
    sources: [csrc/cpu/segment_coo_cpu.cpp, csrc/segment_coo.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_scatter._segment_coo_cuda:
    sources:
    - csrc/cpu/segment_coo_cpu.cpp
    - csrc/cuda/segment_coo_cuda.cu
    - csrc/segment_coo.cpp
    include_dirs: [csrc]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    nvcc_flags: [-O3, --expt-relaxed-constexpr]
    link_flags: [-s]
    abi_suffix: false
  torch_scatter._segment_csr_cpu:
    sources: [csrc/cpu/segment_csr_cpu.cpp, csrc/segment_csr.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_scatter._segment_csr_cuda:
    sources:
    - csrc/cpu/segment_csr_cpu.cpp
    - csrc/cuda/segment_csr_cuda.cu
    - csrc/segment_csr.cpp
    include_dirs: [csrc]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    nvcc_flags: [-O3, --expt-relaxed-constexpr]
    link_flags: [-s]
    abi_suffix: false
  torch_scatter._version_cpu:
    sources: [csrc/version.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_scatter._version_cuda:
    sources: [csrc/version.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    cuda: true
    abi_suffix: false
