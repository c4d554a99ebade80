name: cclabel
version: 0.1.0
links_torch: false
build_matrix:
  platforms: [linux, windows, linux_aarch64]
