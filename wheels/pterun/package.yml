name: pterun
version: 0.1.0
cuda: false
links_python: true
build_matrix:
  platforms: [linux, windows, linux_aarch64]
  # Those whose headers tools/versions.bzl pins.
  python: [3.10, 3.11, 3.12, 3.13, 3.14]
