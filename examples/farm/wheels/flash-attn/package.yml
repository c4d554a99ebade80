# Drafted for torch 2.13.0 on CUDA 13.0, with the fast recipe, since its setup.py only lists
#   sources.
# Note: --threads is left out: Bazel runs compilers side by side, and counts their memory
# Note: -gencode is left out: the arch list chooses the GPUs
# Note: its own bdist_wheel command is not run; check whether the wheel needs what it does
# Note: its own build_ext command is not run; check whether the wheel needs what it does
name: flash_attn
version: 2.8.3
links_torch: true
source:
  pypi: flash_attn-2.8.3.tar.gz
  sha256: 1e71dd64a9e0280e0447b8a0c2541bad4bf6ac65bdeaa2f90e51a9e57de0370d
build_matrix:
  platforms: [linux, windows, linux_aarch64]
dependencies: [torch, einops]
licenses: [AUTHORS, LICENSE]
python_files:
  flash_attn: flash_attn
  hopper: hopper
leave_out: []
extensions:
  flash_attn_2_cuda:
    sources:
    - csrc/flash_attn/flash_api.cpp
    - csrc/flash_attn/src/flash_bwd_hdim128_bf16_causal_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim128_bf16_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim128_fp16_causal_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim128_fp16_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim192_bf16_causal_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim192_bf16_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim192_fp16_causal_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim192_fp16_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim256_bf16_causal_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim256_bf16_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim256_fp16_causal_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim256_fp16_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim32_bf16_causal_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim32_bf16_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim32_fp16_causal_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim32_fp16_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim64_bf16_causal_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim64_bf16_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim64_fp16_causal_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim64_fp16_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim96_bf16_causal_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim96_bf16_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim96_fp16_causal_sm80.cu
    - csrc/flash_attn/src/flash_bwd_hdim96_fp16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim128_bf16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim128_bf16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim128_fp16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim128_fp16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim192_bf16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim192_bf16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim192_fp16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim192_fp16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim256_bf16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim256_bf16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim256_fp16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim256_fp16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim32_bf16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim32_bf16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim32_fp16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim32_fp16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim64_bf16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim64_bf16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim64_fp16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim64_fp16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim96_bf16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim96_bf16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim96_fp16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_hdim96_fp16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim128_bf16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim128_bf16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim128_fp16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim128_fp16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim192_bf16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim192_bf16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim192_fp16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim192_fp16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim256_bf16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim256_bf16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim256_fp16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim256_fp16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim32_bf16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim32_bf16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim32_fp16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim32_fp16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim64_bf16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim64_bf16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim64_fp16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim64_fp16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim96_bf16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim96_bf16_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim96_fp16_causal_sm80.cu
    - csrc/flash_attn/src/flash_fwd_split_hdim96_fp16_sm80.cu
    include_dirs: [csrc/flash_attn, csrc/flash_attn/src, csrc/cutlass/include]
    cxx_flags: [-O3, -std=c++17]
    nvcc_flags:
    - -O3
    - -std=c++17
    - -U__CUDA_NO_HALF_OPERATORS__
    - -U__CUDA_NO_HALF_CONVERSIONS__
    - -U__CUDA_NO_HALF2_OPERATORS__
    - -U__CUDA_NO_BFLOAT16_CONVERSIONS__
    - --expt-relaxed-constexpr
    - --expt-extended-lambda
    - --use_fast_math
