# Drafted for torch 2.13.0 on CUDA 13.0, with the package's own build, since its build backend is
#   scikit_build_core.build.
# This is its CPU build. For CUDA, put `links_torch: false` in place of `cuda`, and add -DGGML_CUDA=ON.
name: llama_cpp_python
version: 0.3.35
cuda: false
links_python: false
source:
  pypi: llama_cpp_python-0.3.35.tar.gz
  sha256: 1139dbb54509074b70893fab8554e3b079aa9f4d312058ce4018ef0019e3de12
build_matrix:
  platforms: [linux, windows, linux_aarch64]
build_requires: ['scikit-build-core[pyproject]>=0.9.2', cmake]
own_build:
  environment:
    CMAKE_ARGS: -DGGML_NATIVE=OFF
