// What nvcc gives a kernel's source, for the host's compiler.
#pragma once

#include <math.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "tests/cuda/driver/blocks.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))
// One block runs at a time. layout.lds gathers these, so that each block can start with junk.
#define __shared__ static

#define TEST_DRIVER_REGISTER(function, name, threads, Arguments)  \
  static const ::test_driver::Registration registered_##function( \
      {name, threads, sizeof(Arguments),                          \
       [](const void* arguments) { function(*static_cast<const Arguments*>(arguments)); }})

#define PTERUN_KERNEL(kernel)                                              \
  static void pterun_##kernel(const decltype(k##kernel)::Arguments& p);    \
  TEST_DRIVER_REGISTER(pterun_##kernel, k##kernel.name, k##kernel.threads, \
                       decltype(k##kernel)::Arguments);                    \
  static void pterun_##kernel(const decltype(k##kernel)::Arguments& p)

using test_driver::blockDim;
using test_driver::blockIdx;
using test_driver::gridDim;
using test_driver::threadIdx;

#define TEST_DRIVER_VECTORS(name, T)                         \
  struct alignas(2 * sizeof(T)) name##2 { T x, y; };         \
  struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };   \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
TEST_DRIVER_VECTORS(float, float)
TEST_DRIVER_VECTORS(int, int)
TEST_DRIVER_VECTORS(uint, unsigned)
TEST_DRIVER_VECTORS(ushort, unsigned short)
TEST_DRIVER_VECTORS(uchar, unsigned char)
TEST_DRIVER_VECTORS(char, signed char)

inline void __syncthreads(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  test_driver::Barrier(file, line);
}

inline void __syncwarp(unsigned mask = ~0u) {
  test_driver::Meet(test_driver::Meeting::kSync, mask, 0, 0);
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  return test_driver::Meet(test_driver::Meeting::kBallot, mask, predicate != 0, 0);
}

namespace test_driver {

inline int Lane() { return threadIdx.x % 32; }

// Narrower types are promoted, as by CUDA's overloads.
template <typename T>
auto Shuffle(Meeting kind, unsigned mask, T given, int source) {
  auto value = +given;
  static_assert(std::is_arithmetic_v<decltype(value)>);
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(value));
  bits = Meet(kind, mask, bits, source);
  std::memcpy(&value, &bits, sizeof(value));
  return value;
}

// Keeps the compiler from fusing it with the next operation.
inline float Rounded(float value) {
  asm("" : "+x"(value));
  return value;
}

template <typename T, typename Update>
T Atomically(T* at, Update update) {
  MayPreempt();
  const T old = *at;
  *at = update(old);
  return old;
}

template <typename Word>
Word DotOfBytes(Word a, Word b, Word sum) {
  using Byte = std::conditional_t<std::is_signed_v<Word>, int8_t, uint8_t>;
  for (int bit = 0; bit < 32; bit += 8) sum = unsigned(sum) + Byte(a >> bit) * Byte(b >> bit);
  return sum;
}

}  // namespace test_driver

template <typename T>
auto __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  const int source = (test_driver::Lane() & -width) | (lane & (width - 1));
  return test_driver::Shuffle(test_driver::Meeting::kShuffle, mask, value, source);
}

template <typename T>
auto __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = 32) {
  const int lane = test_driver::Lane();
  const int source = unsigned(lane % width) >= distance ? lane - distance : lane;
  return test_driver::Shuffle(test_driver::Meeting::kShuffleUp, mask, value, source);
}

template <typename T>
auto __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = 32) {
  const int lane = test_driver::Lane();
  const int source = lane % width + distance < unsigned(width) ? lane + distance : lane;
  return test_driver::Shuffle(test_driver::Meeting::kShuffleDown, mask, value, source);
}

template <typename T>
auto __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
  const int lane = test_driver::Lane(), other = lane ^ (bits & 31);
  const int source = other <= (lane | (width - 1)) ? other : lane;
  return test_driver::Shuffle(test_driver::Meeting::kShuffleXor, mask, value, source);
}

template <typename T>
T atomicAdd(T* at, std::type_identity_t<T> value) {
  return test_driver::Atomically(at, [&](T old) { return old + value; });
}

template <typename T>
T atomicExch(T* at, std::type_identity_t<T> value) {
  return test_driver::Atomically(at, [&](T) { return value; });
}

template <typename T>
T atomicMax(T* at, std::type_identity_t<T> value) {
  return test_driver::Atomically(at, [&](T old) { return old > value ? old : value; });
}

template <typename T>
T atomicCAS(T* at, std::type_identity_t<T> expected, std::type_identity_t<T> value) {
  return test_driver::Atomically(at, [&](T old) { return old == expected ? value : old; });
}

template <typename T>
T __ldg(const T* at) {
  return *at;
}

inline int __dp4a(int a, int b, int sum) { return test_driver::DotOfBytes(a, b, sum); }
inline unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
  return test_driver::DotOfBytes(a, b, sum);
}

inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

inline float __fadd_rn(float a, float b) {
  return test_driver::Rounded(a) + test_driver::Rounded(b);
}
inline float __fsub_rn(float a, float b) {
  return test_driver::Rounded(a) - test_driver::Rounded(b);
}
inline float __fmul_rn(float a, float b) { return test_driver::Rounded(a * b); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __ffs(int x) { return __builtin_ffs(x); }

// CUDA's min and max of floats drop a NaN. Kernels say so, with fminf and fmaxf.
template <typename T>
  requires std::is_integral_v<T>
T min(T a, T b) {
  return a < b ? a : b;
}

template <typename T>
  requires std::is_integral_v<T>
T max(T a, T b) {
  return a > b ? a : b;
}
