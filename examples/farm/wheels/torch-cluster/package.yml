# Drafted for torch 2.13.0 on CUDA 13.0, with the fast recipe, since its setup.py only lists
#   sources.
name: torch_cluster
version: 1.6.3
links_torch: true
source:
  pypi: torch_cluster-1.6.3.tar.gz
  sha256: 78d5a930a5bbd0d8788df8c6d66addd68d6dd292fe3edb401e3dacba26308152
build_matrix:
  platforms: [linux, windows, linux_aarch64]
dependencies:
- scipy
- pytest; extra == "test"
- pytest-cov; extra == "test"
licenses: [LICENSE]
python_files:
  torch_cluster: torch_cluster
leave_out: []
extensions:
  torch_cluster._fps_cpu:
    sources: [csrc/cpu/fps_cpu.cpp, csrc/fps.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_cluster._fps_cuda:
    sources: [csrc/cpu/fps_cpu.cpp, csrc/cuda/fps_cuda.cu, csrc/fps.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    nvcc_flags: [-O2, --expt-relaxed-constexpr]
    link_flags: [-s]
    abi_suffix: false
  torch_cluster._graclus_cpu:
    sources: [csrc/cpu/graclus_cpu.cpp, csrc/graclus.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_cluster._graclus_cuda:
    sources: [csrc/cpu/graclus_cpu.cpp, csrc/cuda/graclus_cuda.cu, csrc/graclus.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    nvcc_flags: [-O2, --expt-relaxed-constexpr]
    link_flags: [-s]
    abi_suffix: false
  torch_cluster._grid_cpu:
    sources: [csrc/cpu/grid_cpu.cpp, csrc/grid.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_cluster._grid_cuda:
    sources: [csrc/cpu/grid_cpu.cpp, csrc/cuda/grid_cuda.cu, csrc/grid.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    nvcc_flags: [-O2, --expt-relaxed-constexpr]
    link_flags: [-s]
    abi_suffix: false
  torch_cluster._knn_cpu:
    sources: [csrc/cpu/knn_cpu.cpp, csrc/knn.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_cluster._knn_cuda:
    sources: [csrc/cpu/knn_cpu.cpp, csrc/cuda/knn_cuda.cu, csrc/knn.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    nvcc_flags: [-O2, --expt-relaxed-constexpr]
    link_flags: [-s]
    abi_suffix: false
  torch_cluster._nearest_cpu:
    sources: [csrc/nearest.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_cluster._nearest_cuda:
    sources: [csrc/cuda/nearest_cuda.cu, csrc/nearest.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    nvcc_flags: [-O2, --expt-relaxed-constexpr]
    link_flags: [-s]
    abi_suffix: false
  torch_cluster._radius_cpu:
    sources: [csrc/cpu/radius_cpu.cpp, csrc/radius.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_cluster._radius_cuda:
    sources: [csrc/cpu/radius_cpu.cpp, csrc/cuda/radius_cuda.cu, csrc/radius.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    nvcc_flags: [-O2, --expt-relaxed-constexpr]
    link_flags: [-s]
    abi_suffix: false
  torch_cluster._rw_cpu:
    sources: [csrc/cpu/rw_cpu.cpp, csrc/rw.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_cluster._rw_cuda:
    sources: [csrc/cpu/rw_cpu.cpp, csrc/cuda/rw_cuda.cu, csrc/rw.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    nvcc_flags: [-O2, --expt-relaxed-constexpr]
    link_flags: [-s]
    abi_suffix: false
  torch_cluster._sampler_cpu:
    sources: [csrc/cpu/sampler_cpu.cpp, csrc/sampler.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_cluster._sampler_cuda:
    sources: [csrc/cpu/sampler_cpu.cpp, csrc/sampler.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    cuda: true
    abi_suffix: false
  torch_cluster._version_cpu:
    sources: [csrc/version.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_cluster._version_cuda:
    sources: [csrc/version.cpp]
    include_dirs: [csrc]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O2, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    cuda: true
    abi_suffix: false
