# The keys of that commit's docs that the other files here lack.
name: every-key
version: 2.0rc1
min_pytorch: 2.12
source:
  git: https://example.org/every-key
  commit: 0123456789abcdef0123456789abcdef01234567
build_matrix:
  platforms: linux; linux_aarch64
  cuda: cu126, cu130
  python: 3.12
arch_list: sm_80 9.0+PTX
arch_list_by_cuda:
  13.0: [9.0a, 12.0]
arch_list_aarch64: [9.0]
arch_list_by_cuda_aarch64:
  13.0: [11.0]
allowed_libraries: ['libav*']
overlay: extra
patches: [fix.patch]
entry_points:
  console_scripts:
    every-key: every_key:main
nvcc_memory_gb: 6
extensions:
  every_key._C:
    sources: a.cu b.c
    include_dirs: [include]
    cxx_flags: -mavx2 -fopenmp
    nvcc_flags: ['-I{source}/more']
    link_flags: [-s]
    libraries: [cusolver, nvrtc]
    share_objects: false
  every_key._host:
    sources: [c.cpp]
    cuda: true
