# The GPUs that reports and the finder name. docs/arch-policy.md has the rules.
#   also: others that run the same code, which only the finder names
#   finder_only: the gate's report leaves it out
#   arm: it comes only in Arm machines
#   from_cuda: older CUDA lines do not run on it
#   own_code_before: older CUDA lines need a cubin for just this GPU
P100: {sm: 6.0, finder_only: true}
GTX 1080: {sm: 6.1, finder_only: true, also: [GTX 1050, GTX 1060, GTX 1070, P40]}
V100: {sm: 7.0, finder_only: true}
T4: {sm: 7.5, finder_only: true, also: [GTX 1650, GTX 1660, RTX 2060, RTX 2070, RTX 2080]}
A100: {sm: 8.0, also: [A30, A800]}
RTX 3090:
  sm: 8.6
  finder_only: true
  also: [RTX 3050, RTX 3060, RTX 3070, RTX 3080, RTX A4000, RTX A5000, RTX A6000, A10, A10G, A40]
RTX 4090: {sm: 8.9, also: [RTX 4050, RTX 4060, RTX 4070, RTX 4080, RTX 6000 Ada, L4, L40, L40S]}
H100: {sm: 9.0, finder_only: true, also: [H20, H200, H800]}
B200: {sm: 10.0, finder_only: true}
B300: {sm: 10.3, finder_only: true}
RTX 5090: {sm: 12.0, also: [RTX 5060, RTX 5070, RTX 5080, RTX PRO 6000]}
GH200: {sm: 9.0, arm: true}
GB200: {sm: 10.0, arm: true}
GB300: {sm: 10.3, arm: true, finder_only: true}
Orin: {sm: 8.7, arm: true, own_code_before: 13.2}
Thor: {sm: 11.0, arm: true, from_cuda: 13.0}
DGX Spark: {sm: 12.1, arm: true, also: [GB10]}
