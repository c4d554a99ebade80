// For roofline.py: independent multiply-adds, on the widest vectors that the compiler may use.

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

// Enough to keep every unit busy, and few enough for the registers.
enum { kSums = VECTOR_BYTES == 32 ? 12 : 20 };

typedef float Vector __attribute__((vector_size(VECTOR_BYTES)));

// Returns the multiply-adds of one round.
int multiply_add(int rounds) {
  volatile Vector unknown = {0};
  const Vector factor = unknown + 1, term = unknown;
  Vector sums[kSums];
#pragma GCC unroll 20
  for (int i = 0; i < kSums; ++i) sums[i] = unknown;
  while (rounds-- > 0) {
#pragma GCC unroll 20
    for (int i = 0; i < kSums; ++i) sums[i] = sums[i] * factor + term;
  }
#pragma GCC unroll 20
  for (int i = 0; i < kSums; ++i) unknown = sums[i];
  return kSums * VECTOR_BYTES / sizeof(float);
}
