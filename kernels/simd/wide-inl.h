// Included by loops.cc and functions.cc, inside the namespace and target of one instruction set.

using Doubles = hn::Repartition<double, Floats>;
using Wide = hn::Vec<Doubles>;

constexpr Doubles kDoubles;
constexpr hn::Rebind<float, Doubles> kHalfFloats;
constexpr int kWideLanes = kLanes / 2;

HWY_INLINE Wide SplatWide(double value) { return hn::Set(kDoubles, value); }

// The first `count` lanes, from 1 up, as with float32.
HWY_INLINE Wide LoadWide(const double* from, int64_t count) {
  return count >= kWideLanes ? hn::LoadU(kDoubles, from) : hn::LoadN(kDoubles, from, count);
}
HWY_INLINE Wide LoadWide(const float* from, int64_t count) {
  return hn::PromoteTo(kDoubles, count >= kWideLanes ? hn::LoadU(kHalfFloats, from)
                                                     : hn::LoadN(kHalfFloats, from, count));
}
HWY_INLINE void Store(Wide value, double* to, int64_t count) {
  if (count >= kWideLanes) return hn::StoreU(value, kDoubles, to);
  StorePart(value, kDoubles, to, count);
}
HWY_INLINE void Store(Wide value, float* to, int64_t count) {
  const auto narrow = hn::DemoteTo(kHalfFloats, value);
  if (count >= kWideLanes) return hn::StoreU(narrow, kHalfFloats, to);
  StorePart(narrow, kHalfFloats, to, count);
}
