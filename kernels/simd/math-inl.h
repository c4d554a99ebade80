// Included by kernels.cc, inside the namespace and target of one instruction set.

// Highway's functions hold only within these ranges. Beyond them the result no longer changes.
HWY_INLINE Vector Exp(Vector x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(kFloats, Clamp(x, Splat(-105), Splat(89))));
}

HWY_INLINE Vector Tanh(Vector x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(kFloats, Clamp(x, Splat(-10), Splat(10))));
}

// erfc(|x|) to within 1.5e-7, by formula 7.1.26 of Abramowitz and Stegun's handbook.
HWY_INLINE Vector ErfcOfMagnitude(Vector x) {
  const Vector t = Splat(1) / hn::MulAdd(hn::Abs(x), Splat(0.3275911f), Splat(1));
  Vector series = hn::MulAdd(t, Splat(1.061405429f), Splat(-1.453152027f));
  series = hn::MulAdd(t, series, Splat(1.421413741f));
  series = hn::MulAdd(t, series, Splat(-0.284496736f));
  series = hn::MulAdd(t, series, Splat(0.254829592f));
  // The floor keeps results normal: arithmetic on subnormal numbers is very slow on some CPUs.
  return t * series * hn::Exp(kFloats, hn::Max(hn::Neg(x * x), Splat(-80)));
}

HWY_INLINE Vector CoarseErf(Vector x) { return hn::CopySign(Splat(1) - ErfcOfMagnitude(x), x); }

// Near zero that subtraction cancels every digit, so there it is the Taylor series.
HWY_INLINE Vector Erf(Vector x) {
  Vector series = Splat(-1.0f / 1320);
  for (const float term : {1.0f / 216, -1.0f / 42, 1.0f / 10, -1.0f / 3, 1.0f}) {
    series = hn::MulAdd(series, x * x, Splat(term));
  }
  return hn::IfThenElse(hn::Lt(hn::Abs(x), Splat(0.5f)), series * x * Splat(1.12837917f),
                        CoarseErf(x));
}

HWY_INLINE Vector Sigmoid(Vector x) { return Splat(1) / (Splat(1) + Exp(hn::Neg(x))); }

HWY_INLINE Vector Gelu(Vector x) {
  return Splat(0.5f) * x * (Splat(1) + CoarseErf(x * Splat(0.70710678f)));
}

// 0.5 (1 + tanh(u)) is sigmoid(2 u).
HWY_INLINE Vector GeluTanh(Vector x) {
  return x * Sigmoid(x * hn::MulAdd(x * x, Splat(1.59576912f * 0.044715f), Splat(1.59576912f)));
}

template <Vector (*kFunction)(Vector)>
void Map(float* to, const float* from, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes)
    Store(kFunction(Load(from + i, count - i)), to + i, count - i);
}
