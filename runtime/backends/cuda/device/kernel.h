// How kernels are declared. NAME.h has what the host and the GPU share, and NAME.cu the bodies:
//
//   struct FillArguments { float* to; int64_t count; };                   // fill.h
//   PTERUN_DECLARE_KERNEL(Fill, FillArguments, 256);
//
//   PTERUN_KERNEL(Fill) {                                                 // fill.cu
//     for (int64_t i = ThreadInGrid(); i < p.count; i += ThreadsInGrid()) p.to[i] = 0;
//   }
//
// One cubin serves Linux, Windows and Arm, so the arguments have no long, plain char or bit field.
// The bodies are C++17, and also compile for the host, where the tests run them.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define PTERUN_HOST_AND_DEVICE __host__ __device__ __forceinline__
#else
#define PTERUN_HOST_AND_DEVICE inline
#endif

namespace pterun::cuda {

inline constexpr int kWarp = 32;

template <typename Struct>
struct Kernel {
  static_assert(sizeof(Struct) <= 4096, "CUDA's limit on a kernel's parameters");
  using Arguments = Struct;
  const char* name;
  int threads;  // In each block, along x.
  // How many blocks ptxas leaves registers for on one multiprocessor. With 0 it guesses, and may
  // spill to fit one more.
  int resident_blocks = 0;
};

#define PTERUN_DECLARE_KERNEL(name, Arguments, ...) \
  inline constexpr ::pterun::cuda::Kernel<Arguments> k##name { "pterun_" #name, __VA_ARGS__ }

// The tests' driver has its own.
#ifndef PTERUN_KERNEL
#define PTERUN_KERNEL(name)                                                              \
  extern "C" __global__ void __launch_bounds__(k##name.threads, k##name.resident_blocks) \
      pterun_##name(const __grid_constant__ decltype(k##name)::Arguments p)
#endif

// A bad index that a kernel met. It lies in the host's memory, and the stream's next wait fails.
struct Fault {
  int64_t index;
  int64_t size;
  int32_t is_set;
};

}  // namespace pterun::cuda
