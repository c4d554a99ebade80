name: steady
version: 1.0
source:
  folder: src
stable_abi:
  python: 3.10
  torch: 2.13
build_matrix:
  platforms: [linux]
  cuda: [13.0]
  python: [3.10, 3.11, 3.12, 3.13, 3.14, 3.15]
python_files:
  steady: steady
extensions:
  steady._C:
    sources: [module.cc]
