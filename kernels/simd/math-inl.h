// Included by kernels.cc and loops.cc, inside the namespace and target of one instruction set.

// Highway's holds only within this range. Beyond it the result no longer changes.
HWY_INLINE Vector Exp(Vector x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(kFloats, Clamp(x, Splat(-105), Splat(89))));
}

// Within a few units of the last place.
HWY_INLINE Vector QuickExpm1(Vector x) {
  const auto is_small = hn::Lt(x, Splat(80));
  const Vector small = hn::Expm1(kFloats, hn::Max(x, Splat(-20)));
  return hn::AllTrue(kFloats, is_small) ? small : hn::IfThenElse(is_small, small, Exp(x));
}

// 2^kLift exp(x) for x <= 0, to a relative 2e-7, in half the instructions. It is zero below
// `least`, which must keep it a normal number.
template <int kLift>
HWY_INLINE Vector LiftedDecay(Vector x, float least) {
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits with the exponent's bias.
  const Vector rounder = Splat(0x1.8p23f + 127 + kLift);
  const Vector shifted = hn::MulAdd(x, Splat(1.44269504f), rounder), whole = shifted - rounder;
  // ln 2 in two parts, the first short enough for its product to be exact.
  const Vector rest =
      hn::MulAdd(whole, Splat(2.12194440e-4f), hn::MulAdd(whole, Splat(-0.693359375f), x));
  Vector series = Splat(1.0f / 720);
  PTERUN_UNROLLED for (const float term : {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f}) {
    series = hn::MulAdd(series, rest, Splat(term));
  }
  const auto power = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted));
  return hn::IfThenZeroElse(hn::Lt(x, Splat(least)), series * hn::BitCast(kFloats, power));
}

// For a term that is added to 1. Arithmetic on subnormal numbers is very slow on some CPUs.
HWY_INLINE Vector Decay(Vector x) { return LiftedDecay<0>(x, -80); }

// For a result in its own right, whose logarithm may be taken: down to the least subnormal number.
HWY_INLINE Vector FullDecay(Vector x) { return LiftedDecay<64>(x, -104) * Splat(0x1p-64f); }

// Near zero the quotient's subtraction cancels every digit, so there it is the Taylor series.
HWY_INLINE Vector Tanh(Vector x) {
  const Vector decay = Decay(hn::Abs(x) * Splat(-2));
  Vector series = Splat(62.0f / 2835);
  PTERUN_UNROLLED for (const float term : {-17.0f / 315, 2.0f / 15, -1.0f / 3, 1.0f}) {
    series = hn::MulAdd(series, x * x, Splat(term));
  }
  return hn::IfThenElse(hn::Lt(hn::Abs(x), Splat(0.3f)), series * x,
                        hn::CopySignToAbs((Splat(1) - decay) / (Splat(1) + decay), x));
}

// erfc(|x|) to within 1.5e-7, by formula 7.1.26 of Abramowitz and Stegun's handbook.
HWY_INLINE Vector ErfcOfMagnitude(Vector x) {
  const Vector t = Splat(1) / hn::MulAdd(hn::Abs(x), Splat(0.3275911f), Splat(1));
  Vector series = hn::MulAdd(t, Splat(1.061405429f), Splat(-1.453152027f));
  series = hn::MulAdd(t, series, Splat(1.421413741f));
  series = hn::MulAdd(t, series, Splat(-0.284496736f));
  series = hn::MulAdd(t, series, Splat(0.254829592f));
  return t * series * Decay(hn::Neg(x * x));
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

template <Vector (*kDecay)(Vector)>
HWY_INLINE Vector SigmoidBy(Vector x) {
  const Vector decay = kDecay(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(hn::Lt(x, Splat(0)), decay, Splat(1)) / (Splat(1) + decay);
}

HWY_INLINE Vector Sigmoid(Vector x) { return SigmoidBy<FullDecay>(x); }

// x / (1 + exp(-x)), which is zero from where that overflows, as in PyTorch. The vectors go through
// the steps together, or the CPU would wait on one long chain.
template <int kCount>
HWY_INLINE void Silu(Vector (&x)[kCount]) {
  // As in LiftedDecay(). The power is half what it should be, so that it overflows no sooner.
  const Vector rounder = Splat(0x1.8p23f + 126);
  Vector shifted[kCount], rest[kCount], series[kCount];
  PTERUN_UNROLLED for (int i = 0; i < kCount; ++i) {
    rest[i] = hn::Min(hn::Max(x[i], Splat(-89.5f)), Splat(80));
    shifted[i] = hn::MulAdd(rest[i], Splat(-1.44269504f), rounder);
    const Vector whole = shifted[i] - rounder;
    rest[i] = hn::MulAdd(whole, Splat(0.693359375f), rest[i]);
    rest[i] = hn::MulAdd(whole, Splat(-2.12194440e-4f), rest[i]);
    series[i] = Splat(-0.0165805181f);
  }
  // A fit of 2 exp(-x) to a relative 1e-7.
  PTERUN_UNROLLED for (const float term :
                       {0.083796462f, -0.333352774f, 0.999982946f, -1.99999941f, 2.0f}) {
    PTERUN_UNROLLED for (int i = 0; i < kCount; ++i) {
      series[i] = hn::MulAdd(series[i], rest[i], Splat(term));
      Pin(series[i].raw);
    }
  }
  PTERUN_UNROLLED for (int i = 0; i < kCount; ++i) {
    const Integers power = hn::ShiftLeft<23>(hn::BitCast(kIntegers, shifted[i]));
    x[i] /= hn::MulAdd(series[i], hn::BitCast(kFloats, power), Splat(1));
  }
}

HWY_INLINE Vector Gelu(Vector x) {
  return Splat(0.5f) * x * (Splat(1) + CoarseErf(x * Splat(0.70710678f)));
}

// 0.5 (1 + tanh(u)) is sigmoid(2 u).
HWY_INLINE Vector GeluTanh(Vector x) {
  const Vector slope = hn::MulAdd(x * x, Splat(1.59576912f * 0.044715f), Splat(1.59576912f));
  return x * SigmoidBy<Decay>(x * slope);
}

HWY_INLINE Vector Leak(Vector x, Vector slope) {
  return hn::IfThenElse(hn::Gt(x, Splat(0)), x, x * slope);
}

inline void Elu(float* to, const float* from, int64_t count, float alpha, float scale,
                float input_scale) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector x = Load(from + i, count - i);
    const Vector below = QuickExpm1(x * Splat(input_scale)) * Splat(alpha);
    Store(hn::IfThenElse(hn::Gt(x, Splat(0)), x, below) * Splat(scale), to + i, count - i);
  }
}

HWY_INLINE Vector RoundToQuantize(Vector x) {
  return hn::IfThenElse(hn::IsNaN(x), Splat(-INFINITY), hn::Round(x));
}

template <Vector (*kFunction)(Vector)>
void Map(float* to, const float* from, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes)
    Store(kFunction(Load(from + i, count - i)), to + i, count - i);
}
