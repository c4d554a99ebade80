name: pterun-cuda
# The same as pterun's.
version: 0.1.0
links_torch: false
build_matrix:
  platforms: [linux, windows, linux_aarch64]
  # One line for each major, since a cubin loads on any driver of its major.
  cuda: [12.8, 13.0]
components:
  CUDA driver loader: _ZN6pterun4cuda6Driver3GetEv
  CUDA device: _ZN6pterun4cuda3Gpu4OpenEi
