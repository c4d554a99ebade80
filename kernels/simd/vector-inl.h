// Included by kernels.cc, inside the namespace and target of one instruction set.

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

constexpr Floats kFloats;
constexpr int kLanes = int(hn::MaxLanes(kFloats));

HWY_INLINE Vector Splat(float value) { return hn::Set(kFloats, value); }

// The first `count` lanes, from 1 up. Lanes past them load as zero and are not stored.
HWY_INLINE Vector Load(const float* from, int64_t count) {
  return count >= kLanes ? hn::LoadU(kFloats, from) : hn::LoadN(kFloats, from, count);
}
HWY_INLINE void Store(Vector value, float* to, int64_t count) {
  count >= kLanes ? hn::StoreU(value, kFloats, to) : hn::StoreN(value, kFloats, to, count);
}

// NaN stays NaN, which Min and Max do not promise on every target.
HWY_INLINE Vector Clamp(Vector value, Vector min, Vector max) {
  value = hn::IfThenElse(hn::Lt(value, min), min, value);
  return hn::IfThenElse(hn::Gt(value, max), max, value);
}
