# Drafted for torch 2.13.0 on CUDA 13.0, with the fast recipe, since its setup.py only lists
#   sources.
name: torch_sparse
version: 0.6.18
links_torch: true
source:
  pypi: torch_sparse-0.6.18.tar.gz
  sha256: 2f14c510a6e93f404c6ea357210615b3c15a71731f9dbd86f25434e34fb5a741
build_matrix:
  platforms: [linux, windows, linux_aarch64]
dependencies:
- scipy
- pytest; extra == "test"
- pytest-cov; extra == "test"
licenses: [LICENSE]
python_files:
  torch_sparse: torch_sparse
leave_out: []
extensions:
  torch_sparse._convert_cpu:
    sources: [csrc/convert.cpp, csrc/cpu/convert_cpu.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_sparse._convert_cuda:
    sources: [csrc/convert.cpp, csrc/cpu/convert_cpu.cpp, csrc/cuda/convert_cuda.cu]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    nvcc_flags: [-O3, --expt-relaxed-constexpr]
    link_flags: [-s]
    abi_suffix: false
  torch_sparse._diag_cpu:
    sources: [csrc/cpu/diag_cpu.cpp, csrc/diag.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_sparse._diag_cuda:
    sources: [csrc/cpu/diag_cpu.cpp, csrc/cuda/diag_cuda.cu, csrc/diag.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    nvcc_flags: [-O3, --expt-relaxed-constexpr]
    link_flags: [-s]
    abi_suffix: false
  torch_sparse._ego_sample_cpu:
    sources: [csrc/cpu/ego_sample_cpu.cpp, csrc/ego_sample.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_sparse._ego_sample_cuda:
    sources: [csrc/cpu/ego_sample_cpu.cpp, csrc/ego_sample.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    cuda: true
    abi_suffix: false
  torch_sparse._hgt_sample_cpu:
    sources: [csrc/cpu/hgt_sample_cpu.cpp, csrc/hgt_sample.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_sparse._hgt_sample_cuda:
    sources: [csrc/cpu/hgt_sample_cpu.cpp, csrc/hgt_sample.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    cuda: true
    abi_suffix: false
  torch_sparse._metis_cpu:
    sources: [csrc/cpu/metis_cpu.cpp, csrc/metis.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_sparse._metis_cuda:
    sources: [csrc/cpu/metis_cpu.cpp, csrc/metis.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    cuda: true
    abi_suffix: false
  torch_sparse._neighbor_sample_cpu:
    sources: [csrc/cpu/neighbor_sample_cpu.cpp, csrc/neighbor_sample.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_sparse._neighbor_sample_cuda:
    sources: [csrc/cpu/neighbor_sample_cpu.cpp, csrc/neighbor_sample.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    cuda: true
    abi_suffix: false
  torch_sparse._relabel_cpu:
    sources: [csrc/cpu/relabel_cpu.cpp, csrc/relabel.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_sparse._relabel_cuda:
    sources: [csrc/cpu/relabel_cpu.cpp, csrc/relabel.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    cuda: true
    abi_suffix: false
  torch_sparse._rw_cpu:
    sources: [csrc/cpu/rw_cpu.cpp, csrc/rw.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_sparse._rw_cuda:
    sources: [csrc/cpu/rw_cpu.cpp, csrc/cuda/rw_cuda.cu, csrc/rw.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    nvcc_flags: [-O3, --expt-relaxed-constexpr]
    link_flags: [-s]
    abi_suffix: false
  torch_sparse._saint_cpu:
    sources: [csrc/cpu/saint_cpu.cpp, csrc/saint.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_sparse._saint_cuda:
    sources: [csrc/cpu/saint_cpu.cpp, csrc/saint.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    cuda: true
    abi_suffix: false
  torch_sparse._sample_cpu:
    sources: [csrc/cpu/sample_cpu.cpp, csrc/sample.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_sparse._sample_cuda:
    sources: [csrc/cpu/sample_cpu.cpp, csrc/sample.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    cuda: true
    abi_suffix: false
  torch_sparse._spmm_cpu:
    sources: [csrc/cpu/spmm_cpu.cpp, csrc/spmm.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_sparse._spmm_cuda:
    sources: [csrc/cpu/spmm_cpu.cpp, csrc/cuda/spmm_cuda.cu, csrc/spmm.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    nvcc_flags: [-O3, --expt-relaxed-constexpr]
    link_flags: [-s]
    abi_suffix: false
  torch_sparse._version_cpu:
    sources: [csrc/version.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    abi_suffix: false
  torch_sparse._version_cuda:
    sources: [csrc/version.cpp]
    include_dirs: [csrc, third_party/parallel-hashmap]
    defines: [WITH_PYTHON, WITH_CUDA]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    link_flags: [-s]
    cuda: true
    abi_suffix: false
