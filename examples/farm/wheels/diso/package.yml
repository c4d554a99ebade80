# Drafted for torch 2.13.0 on CUDA 13.0, with the fast recipe, since its setup.py only lists
#   sources.
name: diso
version: 0.1.4
links_torch: true
source:
  pypi: diso-0.1.4.tar.gz
  sha256: 2ada1c21b84f72fdcec6abc3c4e09200824a7cc9d5de9623a28052e8b1f22c95
build_matrix:
  platforms: [linux, windows, linux_aarch64]
dependencies: [trimesh]
licenses: [LICENSE]
python_files:
  diso: diso
leave_out: []
extensions:
  diso._C:
    sources: [src/cudualmc.cu, src/cumc.cu, src/pybind.cpp]
    include_dirs: [src]
    defines: [WITH_CUDA]
    cxx_flags: [-O3]
    nvcc_flags: [-O3]
    abi_suffix: false
