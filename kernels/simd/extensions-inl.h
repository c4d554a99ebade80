// Included by kernels.cc, inside the namespace and target of one instruction set.
//
// Dot products within 32-bit lanes, which only some CPUs of a set have. As assembly they need no
// target of their own, so the compiler cannot use the extension anywhere else.

#define PTERUN_HAS_BFLOAT16 (HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM)
#define PTERUN_HAS_INT8 (PTERUN_HAS_BFLOAT16 || HWY_TARGET == HWY_AVX2)
#define PTERUN_HAS_AMX (HWY_TARGET == HWY_AVX3)

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2

// VNNI wants unsigned inputs, so it sees each of them 128 higher.
struct NativeInt8 {
  static constexpr int kInputOffset = 128;
  using Operand = Integers;
  static HWY_INLINE Operand Input(Integers x) { return hn::Xor(x, hn::Set(kIntegers, 0x80808080)); }
  static HWY_INLINE Operand Weights(Integers x) { return x; }
  static HWY_INLINE void Add(Integers& sums, Operand input, Operand weights) {
#if HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(input.raw), "x"(weights.raw));
#else
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(input.raw), "v"(weights.raw));
#endif
  }
};

#endif

#if HWY_TARGET == HWY_AVX3

HWY_INLINE void AddBfloat16(Vector& sums, Integers input, Integers weights) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sums.raw) : "v"(input.raw), "v"(weights.raw));
}

// The lanes of `first` and then those of `second`, rounded.
HWY_INLINE Integers RoundToBfloat16(Vector first, Vector second) {
  Integers words;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(words.raw) : "v"(first.raw), "v"(second.raw));
  return words;
}

#elif HWY_ARCH_ARM

struct NativeInt8 {
  static constexpr int kInputOffset = 0;
  using Operand = Integers;
  static HWY_INLINE Operand Input(Integers x) { return x; }
  static HWY_INLINE Operand Weights(Integers x) { return x; }
  static HWY_INLINE void Add(Integers& sums, Operand input, Operand weights) {
    asm(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sums.raw)
        : "w"(input.raw), "w"(weights.raw));
  }
};

HWY_INLINE void AddBfloat16(Vector& sums, Integers input, Integers weights) {
  asm(".arch armv8.2-a+bf16\n bfdot %0.4s, %1.8h, %2.8h"
      : "+w"(sums.raw)
      : "w"(input.raw), "w"(weights.raw));
}

HWY_INLINE Integers RoundToBfloat16(Vector first, Vector second) {
  Integers words;
  asm(".arch armv8.2-a+bf16\n bfcvtn %0.4h, %1.4s\n bfcvtn2 %0.8h, %2.4s"
      : "=&w"(words.raw)
      : "w"(first.raw), "w"(second.raw));
  return words;
}

#endif

// The same sums from products of 16-bit numbers. Those of bytes that x86 offers would saturate.
struct PortableInt8 {
  static constexpr int kInputOffset = 0;
  using Halves = hn::Repartition<int16_t, Floats>;
  struct Operand {
    hn::Vec<Halves> even;
    hn::Vec<Halves> odd;
  };
  static HWY_INLINE Operand Input(Integers x) {
    const auto halves = hn::BitCast(Halves(), x);
    return {hn::ShiftRight<8>(hn::ShiftLeft<8>(halves)), hn::ShiftRight<8>(halves)};
  }
  static HWY_INLINE Operand Weights(Integers x) { return Input(x); }
  static HWY_INLINE void AddPairs(Integers& sums, hn::Vec<Halves> input, hn::Vec<Halves> weights) {
    const Integers pairs = hn::WidenMulPairwiseAdd(kIntegers, input, weights);
#if HWY_TARGET == HWY_AVX2
    // In place, or GCC moves the sums about and leaves one of twelve in memory.
    asm volatile("vpaddd %1, %0, %0" : "+x"(sums.raw) : "x"(pairs.raw));
#else
    sums += pairs;
    Pin(sums.raw);
#endif
  }
  static HWY_INLINE void Add(Integers& sums, const Operand& input, const Operand& weights) {
    sums += hn::WidenMulPairwiseAdd(kIntegers, input.even, weights.even) +
            hn::WidenMulPairwiseAdd(kIntegers, input.odd, weights.odd);
  }
};
