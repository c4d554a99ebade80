name: pterun
version: 0.1.0
cuda: false
links_python: true
build_matrix:
  platforms: [linux, windows, linux_aarch64]
  # Those whose headers tools/versions.bzl pins.
  python: [3.10, 3.11, 3.12, 3.13, 3.14, 3.14t, 3.15]
# Each must be in exactly one library. Any copy of it would have this symbol.
components:
  operator registry: _ZN6pterun16OperatorRegistryEv
  backend registry: _ZN6pterun15BackendRegistryEv
  thread pool: _ZN6pterun7callers5AllowEiib
  matrix kernel: _ZN6pterun8MultiplyERKNS_4GemmE
  XNNPACK translator: _ZN6pterun7xnnpack6Values6ExportEv
