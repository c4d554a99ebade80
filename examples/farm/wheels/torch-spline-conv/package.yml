# Drafted for torch 2.13.0 on CUDA 13.0, with the fast recipe, since its setup.py only lists
#   sources.
name: torch_spline_conv
version: 1.2.2
links_torch: true
source:
  pypi: torch_spline_conv-1.2.2.tar.gz
  sha256: ed45a81da29f774665dbdd4709d7e534cdf16d2e7006dbd06957f35bd09661b2
build_matrix:
  platforms: [linux, windows, linux_aarch64]
dependencies:
- pytest; extra == "test"
- pytest-cov; extra == "test"
licenses: [LICENSE]
python_files:
  torch_spline_conv: torch_spline_conv
leave_out: []
extensions:
  torch_spline_conv._basis_cpu:
    sources: [csrc/basis.cpp, csrc/cpu/basis_cpu.cpp]
    include_dirs: [csrc]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_spline_conv._basis_cuda:
    sources: [csrc/basis.cpp, csrc/cpu/basis_cpu.cpp, csrc/cuda/basis_cuda.cu]
    include_dirs: [csrc]
    defines: [WITH_CUDA]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    nvcc_flags: [-O2, --expt-relaxed-constexpr]
    link_flags: [-s]
    abi_suffix: false
  torch_spline_conv._version_cpu:
    sources: [csrc/version.cpp]
    include_dirs: [csrc]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_spline_conv._version_cuda:
    sources: [csrc/version.cpp]
    include_dirs: [csrc]
    defines: [WITH_CUDA]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    cuda: true
    abi_suffix: false
  torch_spline_conv._weighting_cpu:
    sources: [csrc/cpu/weighting_cpu.cpp, csrc/weighting.cpp]
    include_dirs: [csrc]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_spline_conv._weighting_cuda:
    sources: [csrc/cpu/weighting_cpu.cpp, csrc/cuda/weighting_cuda.cu, csrc/weighting.cpp]
    include_dirs: [csrc]
    defines: [WITH_CUDA]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    nvcc_flags: [-O2, --expt-relaxed-constexpr]
    link_flags: [-s]
    abi_suffix: false
