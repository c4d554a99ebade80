# Drafted for torch 2.13.0 on CUDA 13.0, with the fast recipe, since its setup.py only lists
#   sources.
name: gsplat
version: 1.5.3
links_torch: true
source:
  pypi: gsplat-1.5.3.tar.gz
  sha256: 343f080c470e891ba3c697c03bdf0952cb982d1d535fdc24adb23c2cb4fba906
build_matrix:
  platforms: [linux, windows, linux_aarch64]
dependencies:
- ninja
- numpy
- jaxtyping
- rich>=12
- torch
- typing_extensions; python_version < "3.8"
licenses: [LICENSE]
python_files:
  gsplat: gsplat
leave_out: []
extensions:
  gsplat.csrc:
    sources:
    - gsplat/cuda/csrc/Adam.cpp
    - gsplat/cuda/csrc/AdamCUDA.cu
    - gsplat/cuda/csrc/Intersect.cpp
    - gsplat/cuda/csrc/IntersectTile.cu
    - gsplat/cuda/csrc/Null.cpp
    - gsplat/cuda/csrc/NullCUDA.cu
    - gsplat/cuda/csrc/Projection.cpp
    - gsplat/cuda/csrc/Projection2DGSFused.cu
    - gsplat/cuda/csrc/Projection2DGSPacked.cu
    - gsplat/cuda/csrc/ProjectionEWA3DGSFused.cu
    - gsplat/cuda/csrc/ProjectionEWA3DGSPacked.cu
    - gsplat/cuda/csrc/ProjectionEWASimple.cu
    - gsplat/cuda/csrc/ProjectionUT3DGSFused.cu
    - gsplat/cuda/csrc/QuatScaleToCovar.cpp
    - gsplat/cuda/csrc/QuatScaleToCovarCUDA.cu
    - gsplat/cuda/csrc/Rasterization.cpp
    - gsplat/cuda/csrc/RasterizeToIndices2DGS.cu
    - gsplat/cuda/csrc/RasterizeToIndices3DGS.cu
    - gsplat/cuda/csrc/RasterizeToPixels2DGSBwd.cu
    - gsplat/cuda/csrc/RasterizeToPixels2DGSFwd.cu
    - gsplat/cuda/csrc/RasterizeToPixels3DGSBwd.cu
    - gsplat/cuda/csrc/RasterizeToPixels3DGSFwd.cu
    - gsplat/cuda/csrc/RasterizeToPixelsFromWorld3DGSBwd.cu
    - gsplat/cuda/csrc/RasterizeToPixelsFromWorld3DGSFwd.cu
    - gsplat/cuda/csrc/Relocation.cpp
    - gsplat/cuda/csrc/RelocationCUDA.cu
    - gsplat/cuda/csrc/SphericalHarmonics.cpp
    - gsplat/cuda/csrc/SphericalHarmonicsCUDA.cu
    - gsplat/cuda/ext.cpp
    include_dirs: [gsplat/cuda/csrc/third_party/glm, gsplat/cuda/include]
    cxx_flags: [-O3, -Wno-sign-compare, -DAT_PARALLEL_OPENMP, -fopenmp]
    nvcc_flags:
    - -O3
    - --use_fast_math
    - -std=c++17
    - --expt-relaxed-constexpr
    - -diag-suppress
    - 20012,186
    link_flags: [-s]
    abi_suffix: false
