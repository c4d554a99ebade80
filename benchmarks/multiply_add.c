// For roofline.py: independent multiply-adds, on the widest vectors that the compiler may use.

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

typedef float Vector __attribute__((vector_size(VECTOR_BYTES)));

// Enough sums to keep every unit busy. They have names, since an array may be left in memory.
#define TWELVE(step) \
  step(a) step(b) step(c) step(d) step(e) step(f) step(g) step(h) step(i) step(j) step(k) step(l)
#ifdef __aarch64__
#define EACH_SUM(step) TWELVE(step) step(m) step(n) step(o) step(p)
#else
#define EACH_SUM TWELVE
#endif

#define START(sum) Vector sum = unknown;
#define ADVANCE(sum) sum = sum * factor + term;
#define USE(sum) unknown = sum, ++sums;

// Returns the multiply-adds of one round.
int multiply_add(int rounds) {
  volatile Vector unknown = {0};
  const Vector factor = unknown + 1, term = unknown;
  EACH_SUM(START)
  while (rounds-- > 0) {
    EACH_SUM(ADVANCE)
  }
  int sums = 0;
  EACH_SUM(USE)
  return sums * VECTOR_BYTES / sizeof(float);
}

// As assembly, which the compiler cannot simplify.
#if defined(__AVX512VNNI__)
#define ADD_BYTES(sum) __asm__("vpdpbusd %1, %1, %0" : "+v"(sum) : "v"(factor));
#elif defined(__AVXVNNI__)
#define ADD_BYTES(sum) __asm__("%{vex%} vpdpbusd %1, %1, %0" : "+x"(sum) : "x"(factor));
#elif defined(__ARM_FEATURE_DOTPROD)
#define ADD_BYTES(sum) __asm__("sdot %0.4s, %1.16b, %1.16b" : "+w"(sum) : "w"(factor));
#endif

// The same in dot products of bytes. Returns 0 if the CPU has none.
int multiply_add_bytes(int rounds) {
  int sums = 0;
#ifdef ADD_BYTES
  volatile Vector unknown = {0};
  const Vector factor = unknown;
  EACH_SUM(START)
  while (rounds-- > 0) {
    EACH_SUM(ADD_BYTES)
  }
  EACH_SUM(USE)
#endif
  return sums * VECTOR_BYTES;
}
