# The GPUs that reports name. docs/arch-policy.md has the rules.
#   arm: it comes only in Arm machines
#   from_cuda: older CUDA lines do not run on it
#   own_code_before: older CUDA lines need a cubin for just this GPU
A100: {sm: 8.0}
RTX 4090: {sm: 8.9}
RTX 5090: {sm: 12.0}
GH200: {sm: 9.0, arm: true}
GB200: {sm: 10.0, arm: true}
Orin: {sm: 8.7, arm: true, own_code_before: 13.2}
Thor: {sm: 11.0, arm: true, from_cuda: 13.0}
DGX Spark: {sm: 12.1, arm: true}
