name: linked
version: 1.0
links_torch: false
source:
  folder: src
build_matrix:
  python: [3.11]
arch_list: 8.0
siblings: [made]
build_requires: [made, numpy==2.4.6]
python_files:
  linked: linked
extensions:
  linked._C:
    sources: [caller.cu, callee.cu, module.c]
    include_dirs: ["{site}/made/include", "{site}/numpy/_core/include"]
    defines:
      - if: cuda == 13 and platform == linux
        then: MAJOR=13
        else: MAJOR=0
    device_link: true
  linked._hopper:
    sources: [callee.cu]
    arch_list: 9.0a
    abi_suffix: false
  linked._never:
    if: cuda < 13
    sources: [absent.cu]
