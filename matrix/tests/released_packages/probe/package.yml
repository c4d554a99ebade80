name: probe
version: 1.0
source:
  folder: src
build_matrix:
  torch: [2.13]
  python: [3.10, 3.11]
arch_list: 8.0
python_files:
  probe: probe
extensions:
  probe._C:
    sources: [standard_library.cc, module.cc]
    defines: ['GREETING="a $b; c"']
  probe._cuda:
    sources: [kernel.cu]
    defines: ['TIMES(a,b)=a * b']
    abi_suffix: false
