// Included by each source here, inside the namespace and target of one instruction set.

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
using Integers = hn::Vec<hn::RebindToSigned<Floats>>;

constexpr Floats kFloats;
constexpr hn::RebindToSigned<Floats> kIntegers;
constexpr int kLanes = int(hn::MaxLanes(kFloats));
constexpr int kRegisters = HWY_ARCH_ARM || HWY_TARGET <= HWY_AVX3 ? 32 : 16;

#define PTERUN_UNROLLED _Pragma("GCC unroll 16")
#define PTERUN_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_INLINE Vector Splat(float value) { return hn::Set(kFloats, value); }

// Does nothing, but the compiler must have the value in a register here, and forgets what it is.
template <typename Register>
HWY_INLINE void Pin(Register& value) {
#if HWY_ARCH_ARM
  asm volatile("" : "+w"(value));
#else
  asm volatile("" : "+v"(value));
#endif
}

// The same for an integer or a pointer.
template <typename Scalar>
HWY_INLINE void Forget(Scalar& value) {
  asm volatile("" : "+r"(value));
}

HWY_INLINE Vector Load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void Store(Vector value, float* to) { hn::StoreU(value, kFloats, to); }

// Stores fewer lanes than there are. AVX2's masked store takes some twenty cycles before Zen 4.
template <typename Tag>
HWY_INLINE void StorePart(hn::Vec<Tag> value, Tag tag, hn::TFromD<Tag>* to, int64_t count) {
  constexpr int kHalf = int(hn::MaxLanes(tag)) / 2;
  if constexpr (HWY_TARGET != HWY_AVX2) {
    hn::StoreN(value, tag, to, count);
  } else if constexpr (kHalf > 0) {
    constexpr hn::Half<Tag> kHalfTag;
    auto rest = hn::LowerHalf(kHalfTag, value);
    if (count & kHalf) {
      hn::StoreU(rest, kHalfTag, to);
      rest = hn::UpperHalf(kHalfTag, value);
      to += kHalf;
    }
    StorePart(rest, kHalfTag, to, count);
  }
}

// The first `count` lanes, from 1 up. Lanes past them load as zero and are not stored.
HWY_INLINE Vector Load(const float* from, int64_t count) {
  return count >= kLanes ? Load(from) : hn::LoadN(kFloats, from, count);
}
HWY_INLINE void Store(Vector value, float* to, int64_t count) {
  count >= kLanes ? Store(value, to) : StorePart(value, kFloats, to, count);
}

// From `at` of an array that may be null.
HWY_INLINE Vector LoadOr(float absent, const float* array, int64_t at, int64_t count) {
  return array ? Load(array + at, count) : Splat(absent);
}

// Loads and stores of bytes. Storing rounds ties to even; the value must be in range.
template <typename Byte>
  requires(sizeof(Byte) == 1)
HWY_INLINE Vector Load(const Byte* from, int64_t count) {
  const hn::Rebind<Byte, Floats> bytes;
  const auto narrow = count >= kLanes ? hn::LoadU(bytes, from) : hn::LoadN(bytes, from, count);
  return hn::ConvertTo(kFloats, hn::PromoteTo(kIntegers, narrow));
}
template <typename Byte>
  requires(sizeof(Byte) == 1)
HWY_INLINE void Store(Vector value, Byte* to, int64_t count) {
  const hn::Rebind<uint8_t, Floats> bytes;
  // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
  const auto words = hn::BitCast(hn::RebindToUnsigned<Floats>(), value + Splat(0x1.8p23f));
  const auto narrow = hn::TruncateTo(bytes, words);
  uint8_t* const first = reinterpret_cast<uint8_t*>(to);
  count >= kLanes ? hn::StoreU(narrow, bytes, first) : StorePart(narrow, bytes, first, count);
}

// NaN in `value` stays. x86's Max and Min give their second operand then, and Highway's for Arm
// the number.
HWY_INLINE Vector AtLeast(Vector value, Vector min) {
  return HWY_ARCH_X86 ? hn::Max(min, value) : hn::IfThenElse(hn::Lt(value, min), min, value);
}
HWY_INLINE Vector AtMost(Vector value, Vector max) {
  return HWY_ARCH_X86 ? hn::Min(max, value) : hn::IfThenElse(hn::Gt(value, max), max, value);
}
HWY_INLINE Vector Clamp(Vector value, Vector min, Vector max) {
  return AtMost(AtLeast(value, min), max);
}

HWY_INLINE Integers LoadWords(const Word* from) {
  return hn::BitCast(kIntegers, hn::LoadU(hn::Repartition<uint8_t, Floats>(),
                                          reinterpret_cast<const uint8_t*>(from)));
}
HWY_INLINE Integers SplatWord(const Word* from) { return hn::Set(kIntegers, int32_t(*from)); }

// Each round moves one bit of a lane's number into the vector's number, and one the other way.
template <typename Row, int kSide>
HWY_INLINE void TransposeSquare(Row (&square)[kSide]) {
  PTERUN_UNROLLED for (int round = 1; round < kSide; round *= 2) {
    Row next[kSide];
    PTERUN_UNROLLED for (int i = 0; i < kSide / 2; ++i) {
      const Row first = square[i], second = square[i + kSide / 2];
      next[2 * i] = hn::InterleaveWholeLower(hn::DFromV<Row>(), first, second);
      next[2 * i + 1] = hn::InterleaveWholeUpper(hn::DFromV<Row>(), first, second);
    }
    PTERUN_UNROLLED for (int i = 0; i < kSide; ++i) square[i] = next[i];
  }
}

// Calls visit(first, lanes) for each vector. The last may have fewer lanes.
template <typename Visit>
HWY_INLINE void ForEachVector(int64_t count, const Visit& visit) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) visit(i, kLanes);
  if (i < count) visit(i, count - i);
}

// Calls visit<vectors>(first, lanes) for blocks of whole vectors, and then for single ones, of
// which the last may have fewer lanes.
template <int kVectors, int kWidth, typename Visit>
HWY_INLINE void ForEachBlock(int64_t count, const Visit& visit) {
  int64_t i = 0;
  for (; i + kVectors * kWidth <= count; i += kVectors * kWidth) {
    visit.template operator()<kVectors>(i, kWidth);
  }
  for (; i < count; i += kWidth) visit.template operator()<1>(i, count - i);
}

#define PTERUN_EACH PTERUN_UNROLLED for (int v = 0; v < kVectors; ++v)
