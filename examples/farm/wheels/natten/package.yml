# Drafted for torch 2.13.0 on CUDA 13.0, with the package's own build, since it has a build_ext
#   command of its own.
name: NATTEN
version: 0.21.6
links_torch: true
source:
  pypi: natten-0.21.6.tar.gz
  sha256: c26871225fa533f8a9433ccd4496e3c4dcf6d0e0da369a2f6b547d4321a25dc1
build_matrix:
  platforms: [linux, windows, linux_aarch64]
build_requires: [setuptools>=64, build>=1.3.0, cmake]
own_build: true
