name: made
version: 1.0
links_torch: false
source:
  folder: src
build_matrix:
  python: [3.11]
arch_list: 8.0 9.0
build_requires: [scikit-build-core==0.11.6, cmake==3.31.6]
own_build:
  environment:
    GREETING:
      - a $b; c
      - {if: cuda >= 13, then: "for {cuda}", else: for an older CUDA}
  config_settings:
    cmake.define.ANSWER: 42
