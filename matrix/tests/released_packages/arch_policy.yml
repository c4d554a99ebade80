# Which GPUs the wheels of each CUDA line have code for. docs/arch-policy.md gives the reasons.

# linux and windows
arch_policy:
  12.4: 5.0 6.0 7.0 7.5 8.0 8.6 9.0+PTX
  12.6: 5.0 6.0 7.0 7.5 8.0 8.6 9.0+PTX
  12.8: 7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX
  12.9: 7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX
  13.0: 7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX
  13.2: 7.5 8.0 8.6 9.0+PTX 10.0 12.0+PTX

# Added to arch_policy. These releases of torch still had Volta code.
arch_additions:
  - cuda: [12.8, 12.9]
    torch: [2.8, 2.9, 2.10]
    arch_list: 7.0

# linux_aarch64. A line that is absent is not built there.
arch_policy_aarch64:
  12.6: 8.0 9.0+PTX
  12.8: 8.0 9.0+PTX 10.0 12.0+PTX
  12.9: 8.0 9.0+PTX 10.0 12.0+PTX
  13.0: 8.0 9.0+PTX 10.0 11.0 12.0+PTX
  13.2: 8.0 9.0+PTX 10.0 11.0 12.0+PTX

# What each line's nvcc accepts.
compilable:
  12.4: 5.0 5.2 5.3 6.0 6.1 6.2 7.0 7.2 7.5 8.0 8.6 8.7 8.9 9.0 9.0a
  12.6: 5.0 5.2 5.3 6.0 6.1 6.2 7.0 7.2 7.5 8.0 8.6 8.7 8.9 9.0 9.0a
  12.8: 5.0 5.2 5.3 6.0 6.1 6.2 7.0 7.2 7.5 8.0 8.6 8.7 8.9 9.0 9.0a
    10.0 10.0a 10.1 10.1a 12.0 12.0a
  12.9: 5.0 5.2 5.3 6.0 6.1 6.2 7.0 7.2 7.5 8.0 8.6 8.7 8.9 9.0 9.0a
    10.0 10.0a 10.0f 10.1 10.1a 10.1f 10.3 10.3a 10.3f 12.0 12.0a 12.0f 12.1 12.1a 12.1f
  13.0: 7.5 8.0 8.6 8.7 8.8 8.9 9.0 9.0a
    10.0 10.0a 10.0f 10.3 10.3a 10.3f 11.0 11.0a 11.0f 12.0 12.0a 12.0f 12.1 12.1a 12.1f
  13.2: 7.5 8.0 8.6 8.7 8.8 8.9 9.0 9.0a
    10.0 10.0a 10.0f 10.3 10.3a 10.3f 11.0 11.0a 11.0f 12.0 12.0a 12.0f 12.1 12.1a 12.1f
