cclabel:
  package:
    path: cclabel/package.yml
    name: cclabel
    version: 0.1.0
    has_cuda: true
    links_torch: false
    links_python: false
    platforms: [linux, windows, linux_aarch64]
    min_pytorch: null
    cudas: []
    torches: []
    pythons: []
    allowed_libraries: []
    components: {}
    x86_arch_lists: {}
    arm_arch_lists: {}
    recipe: null
  wheels:
    cclabel-0.1.0+cu124-py3-none-manylinux_2_28_x86_64.whl: 5.0 6.0 7.0 7.5 8.0 8.6 9.0+PTX
    cclabel-0.1.0+cu126-py3-none-manylinux_2_28_x86_64.whl: 5.0 6.0 7.0 7.5 8.0 8.6 9.0+PTX
    cclabel-0.1.0+cu128-py3-none-manylinux_2_28_x86_64.whl: 7.0 7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX
    cclabel-0.1.0+cu129-py3-none-manylinux_2_28_x86_64.whl: 7.0 7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX
    cclabel-0.1.0+cu130-py3-none-manylinux_2_28_x86_64.whl: 7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX
    cclabel-0.1.0+cu132-py3-none-manylinux_2_28_x86_64.whl: 7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX
    cclabel-0.1.0+cu124-py3-none-win_amd64.whl: 5.0 6.0 7.0 7.5 8.0 8.6 9.0+PTX
    cclabel-0.1.0+cu126-py3-none-win_amd64.whl: 5.0 6.0 7.0 7.5 8.0 8.6 9.0+PTX
    cclabel-0.1.0+cu128-py3-none-win_amd64.whl: 7.0 7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX
    cclabel-0.1.0+cu129-py3-none-win_amd64.whl: 7.0 7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX
    cclabel-0.1.0+cu130-py3-none-win_amd64.whl: 7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX
    cclabel-0.1.0+cu132-py3-none-win_amd64.whl: 7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX
    cclabel-0.1.0+cu126-py3-none-manylinux_2_28_aarch64.whl: 8.0 9.0+PTX
    cclabel-0.1.0+cu128-py3-none-manylinux_2_28_aarch64.whl: 8.0 9.0+PTX 10.0 12.0+PTX
    cclabel-0.1.0+cu129-py3-none-manylinux_2_28_aarch64.whl: 8.0 9.0+PTX 10.0 12.0+PTX
    cclabel-0.1.0+cu130-py3-none-manylinux_2_28_aarch64.whl: 8.0 9.0+PTX 10.0 11.0 12.0+PTX
    cclabel-0.1.0+cu132-py3-none-manylinux_2_28_aarch64.whl: 8.0 9.0+PTX 10.0 11.0 12.0+PTX
every-key:
  package:
    path: every-key/package.yml
    name: every-key
    version: 2.0rc1
    has_cuda: true
    links_torch: true
    links_python: true
    platforms: [linux, linux_aarch64]
    min_pytorch: '2.12'
    cudas: ['12.6', '13.0']
    torches: []
    pythons: ['3.12']
    allowed_libraries: [libav*]
    components: {}
    x86_arch_lists:
      '13.0': [9.0a, '12.0']
      '12.6': ['8.0', 9.0+PTX]
    arm_arch_lists:
      '13.0': ['11.0']
      '12.6': ['9.0']
    recipe:
      source: {kind: git, location: 'https://example.org/every-key', pin: 0123456789abcdef0123456789abcdef01234567}
      patches: [every-key/fix.patch]
      overlay: every-key/extra
      python_files: {}
      licenses: []
      dependencies: null
      entry_points:
        console_scripts: {every-key: 'every_key:main'}
      extensions:
      - name: every_key._C
        sources: [a.cu, b.c]
        include_dirs: [include]
        defines: []
        cxx_flags: [-mavx2, -fopenmp]
        nvcc_flags: ['-I{source}/more']
        link_flags: [-s]
        libraries: [cusolver, nvrtc]
        cuda: true
        abi_suffix: true
        share_objects: false
      - name: every_key._host
        sources: [c.cpp]
        include_dirs: []
        defines: []
        cxx_flags: []
        nvcc_flags: []
        link_flags: []
        libraries: []
        cuda: true
        abi_suffix: true
        share_objects: true
      nvcc_memory_gb: 6
  wheels:
    every_key-2.0rc1+cu126torch2.12-cp312-cp312-manylinux_2_28_x86_64.whl: 8.0 9.0+PTX
    every_key-2.0rc1+cu126torch2.13-cp312-cp312-manylinux_2_28_x86_64.whl: 8.0 9.0+PTX
    every_key-2.0rc1+cu130torch2.12-cp312-cp312-manylinux_2_28_x86_64.whl: 9.0a 12.0+PTX
    every_key-2.0rc1+cu130torch2.13-cp312-cp312-manylinux_2_28_x86_64.whl: 9.0a 12.0+PTX
    every_key-2.0rc1+cu130torch2.12-cp312-cp312-manylinux_2_28_aarch64.whl: 11.0+PTX
    every_key-2.0rc1+cu130torch2.13-cp312-cp312-manylinux_2_28_aarch64.whl: 11.0+PTX
probe:
  package:
    path: probe/package.yml
    name: probe
    version: '1.0'
    has_cuda: true
    links_torch: true
    links_python: true
    platforms: [linux, windows]
    min_pytorch: null
    cudas: []
    torches: ['2.13']
    pythons: ['3.10', '3.11']
    allowed_libraries: []
    components: {}
    x86_arch_lists:
      '12.6': ['8.0']
      '12.9': ['8.0']
      '13.0': ['8.0']
      '13.2': ['8.0']
    arm_arch_lists: {}
    recipe:
      source: {kind: folder, location: src, pin: ''}
      patches: []
      overlay: null
      python_files: {probe: probe}
      licenses: []
      dependencies: null
      entry_points: {}
      extensions:
      - name: probe._C
        sources: [standard_library.cc, module.cc]
        include_dirs: []
        defines: [GREETING="a $b; c"]
        cxx_flags: []
        nvcc_flags: []
        link_flags: []
        libraries: []
        cuda: false
        abi_suffix: true
        share_objects: true
      - name: probe._cuda
        sources: [kernel.cu]
        include_dirs: []
        defines: ['TIMES(a,b)=a * b']
        cxx_flags: []
        nvcc_flags: []
        link_flags: []
        libraries: []
        cuda: true
        abi_suffix: false
        share_objects: true
      nvcc_memory_gb: 4
  wheels:
    probe-1.0+cu126torch2.13-cp310-cp310-manylinux_2_28_x86_64.whl: 8.0+PTX
    probe-1.0+cu126torch2.13-cp311-cp311-manylinux_2_28_x86_64.whl: 8.0+PTX
    probe-1.0+cu129torch2.13-cp310-cp310-manylinux_2_28_x86_64.whl: 8.0+PTX
    probe-1.0+cu129torch2.13-cp311-cp311-manylinux_2_28_x86_64.whl: 8.0+PTX
    probe-1.0+cu130torch2.13-cp310-cp310-manylinux_2_28_x86_64.whl: 8.0+PTX
    probe-1.0+cu130torch2.13-cp311-cp311-manylinux_2_28_x86_64.whl: 8.0+PTX
    probe-1.0+cu132torch2.13-cp310-cp310-manylinux_2_28_x86_64.whl: 8.0+PTX
    probe-1.0+cu132torch2.13-cp311-cp311-manylinux_2_28_x86_64.whl: 8.0+PTX
pterun:
  package:
    path: pterun/package.yml
    name: pterun
    version: 0.1.0
    has_cuda: false
    links_torch: false
    links_python: true
    platforms: [linux, windows, linux_aarch64]
    min_pytorch: null
    cudas: []
    torches: []
    pythons: ['3.10', '3.11', '3.12', '3.13', '3.14']
    allowed_libraries: []
    components: {operator registry: _ZN6pterun16OperatorRegistryEv, backend registry: _ZN6pterun15BackendRegistryEv, thread pool: _ZN6pterun10ThreadPool3GetEv, matrix kernel: _ZN6pterun8MultiplyERKNS_4GemmE,
      XNNPACK translator: _ZN6pterun7xnnpack6Values6ExportEv}
    x86_arch_lists: {}
    arm_arch_lists: {}
    recipe: null
  wheels:
    pterun-0.1.0-cp310-cp310-manylinux_2_28_x86_64.whl: ''
    pterun-0.1.0-cp311-cp311-manylinux_2_28_x86_64.whl: ''
    pterun-0.1.0-cp312-cp312-manylinux_2_28_x86_64.whl: ''
    pterun-0.1.0-cp313-cp313-manylinux_2_28_x86_64.whl: ''
    pterun-0.1.0-cp314-cp314-manylinux_2_28_x86_64.whl: ''
    pterun-0.1.0-cp310-cp310-win_amd64.whl: ''
    pterun-0.1.0-cp311-cp311-win_amd64.whl: ''
    pterun-0.1.0-cp312-cp312-win_amd64.whl: ''
    pterun-0.1.0-cp313-cp313-win_amd64.whl: ''
    pterun-0.1.0-cp314-cp314-win_amd64.whl: ''
    pterun-0.1.0-cp310-cp310-manylinux_2_28_aarch64.whl: ''
    pterun-0.1.0-cp311-cp311-manylinux_2_28_aarch64.whl: ''
    pterun-0.1.0-cp312-cp312-manylinux_2_28_aarch64.whl: ''
    pterun-0.1.0-cp313-cp313-manylinux_2_28_aarch64.whl: ''
    pterun-0.1.0-cp314-cp314-manylinux_2_28_aarch64.whl: ''
torch-linear-assignment:
  package:
    path: torch-linear-assignment/package.yml
    name: torch-linear-assignment
    version: 0.0.6
    has_cuda: true
    links_torch: true
    links_python: true
    platforms: [linux, windows, linux_aarch64]
    min_pytorch: null
    cudas: ['12.4', '13.0']
    torches: ['2.6', '2.13']
    pythons: []
    allowed_libraries: []
    components: {}
    x86_arch_lists: {}
    arm_arch_lists: {}
    recipe:
      source: {kind: pypi, location: torch_linear_assignment-0.0.6.tar.gz, pin: 6aad76d3c976b40cf1572e81bed8aedbeafdacb817f290e137c7a76ad58fcd23}
      patches: []
      overlay: null
      python_files: {torch_linear_assignment: torch_linear_assignment}
      licenses: [LICENSE]
      dependencies: [torch>=1.12.0, scipy>=1.6.0]
      entry_points: {}
      extensions:
      - name: torch_linear_assignment._backend
        sources: [src/torch_linear_assignment_cuda.cpp, src/torch_linear_assignment_cuda_kernel.cu]
        include_dirs: []
        defines: []
        cxx_flags: [-O3]
        nvcc_flags: []
        link_flags: []
        libraries: []
        cuda: true
        abi_suffix: true
        share_objects: true
      nvcc_memory_gb: 4
  wheels:
    torch_linear_assignment-0.0.6+cu124torch2.6-cp310-cp310-manylinux_2_28_x86_64.whl: 5.0 6.0 7.0 7.5 8.0 8.6 9.0+PTX
    torch_linear_assignment-0.0.6+cu124torch2.6-cp311-cp311-manylinux_2_28_x86_64.whl: 5.0 6.0 7.0 7.5 8.0 8.6 9.0+PTX
    torch_linear_assignment-0.0.6+cu124torch2.6-cp312-cp312-manylinux_2_28_x86_64.whl: 5.0 6.0 7.0 7.5 8.0 8.6 9.0+PTX
    torch_linear_assignment-0.0.6+cu124torch2.6-cp313-cp313-manylinux_2_28_x86_64.whl: 5.0 6.0 7.0 7.5 8.0 8.6 9.0+PTX
    torch_linear_assignment-0.0.6+cu130torch2.13-cp310-cp310-manylinux_2_28_x86_64.whl: 7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX
    torch_linear_assignment-0.0.6+cu130torch2.13-cp311-cp311-manylinux_2_28_x86_64.whl: 7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX
    torch_linear_assignment-0.0.6+cu130torch2.13-cp312-cp312-manylinux_2_28_x86_64.whl: 7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX
    torch_linear_assignment-0.0.6+cu130torch2.13-cp313-cp313-manylinux_2_28_x86_64.whl: 7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX
    torch_linear_assignment-0.0.6+cu130torch2.13-cp314-cp314-manylinux_2_28_x86_64.whl: 7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX
    torch_linear_assignment-0.0.6+cu130torch2.13-cp310-cp310-manylinux_2_28_aarch64.whl: 8.0 9.0+PTX 10.0 11.0 12.0+PTX
    torch_linear_assignment-0.0.6+cu130torch2.13-cp311-cp311-manylinux_2_28_aarch64.whl: 8.0 9.0+PTX 10.0 11.0 12.0+PTX
    torch_linear_assignment-0.0.6+cu130torch2.13-cp312-cp312-manylinux_2_28_aarch64.whl: 8.0 9.0+PTX 10.0 11.0 12.0+PTX
    torch_linear_assignment-0.0.6+cu130torch2.13-cp313-cp313-manylinux_2_28_aarch64.whl: 8.0 9.0+PTX 10.0 11.0 12.0+PTX
    torch_linear_assignment-0.0.6+cu130torch2.13-cp314-cp314-manylinux_2_28_aarch64.whl: 8.0 9.0+PTX 10.0 11.0 12.0+PTX
