// Included by several sources here, inside the namespace and target of one instruction set.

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

constexpr float kErfcTerms[] = {1.061405429f, -1.453152027f, 1.421413741f, -0.284496736f,
                                0.254829592f};

// erfc(|x|) to within 1.5e-7, by formula 7.1.26 of Abramowitz and Stegun's handbook.
HWY_INLINE Vector ErfcOfMagnitude(Vector x) {
  const Vector t = Splat(1) / hn::MulAdd(hn::Abs(x), Splat(0.3275911f), Splat(1));
  Vector series = Splat(kErfcTerms[0]);
  PTERUN_UNROLLED for (int i = 1; i < 5; ++i) series = hn::MulAdd(t, series, Splat(kErfcTerms[i]));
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

HWY_INLINE Vector Sigmoid(Vector x) {
  const Vector decay = FullDecay(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(hn::Lt(x, Splat(0)), decay, Splat(1)) / (Splat(1) + decay);
}

// The functions from here to Leak() take several vectors through their steps together, or the CPU
// would wait on one long chain.

template <typename V, int kVectors, int kTerms>
HWY_INLINE void Polynomial(V (&to)[kVectors], const V (&x)[kVectors],
                           const hn::TFromV<V> (&highest_first)[kTerms]) {
  const hn::DFromV<V> tag;
  PTERUN_EACH to[v] = hn::Set(tag, highest_first[0]);
  PTERUN_UNROLLED for (int i = 1; i < kTerms; ++i) {
    PTERUN_EACH {
      to[v] = hn::MulAdd(to[v], x[v], hn::Set(tag, highest_first[i]));
      Pin(to[v].raw);
    }
  }
}

// Of a number that the rounder of LiftedDecay() was added to.
HWY_INLINE Vector PowerOfTwo(Vector shifted) {
  return hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(kIntegers, shifted)));
}

// A fit of 2^x from -0.5 to 0.5.
constexpr float kExp2Terms[] = {0.00132647273f, 0.00967151305f, 0.0555073375f,
                                0.240222421f,   0.693146978f,   1.0f};

// x / (1 + exp(-u)), which is zero from where that overflows, as in PyTorch.
template <int kVectors>
HWY_INLINE void TimesSigmoid(Vector (&x)[kVectors], const Vector (&u)[kVectors]) {
  // The power is half what it should be, so that it overflows no sooner.
  const Vector rounder = Splat(0x1.8p23f + 126);
  Vector shifted[kVectors], rest[kVectors], series[kVectors];
  PTERUN_EACH {
    rest[v] = hn::Min(hn::Max(u[v], Splat(-89.5f)), Splat(80));
    shifted[v] = hn::MulAdd(rest[v], Splat(-1.44269504f), rounder);
    const Vector whole = shifted[v] - rounder;
    rest[v] = hn::MulAdd(whole, Splat(0.693359375f), rest[v]);
    rest[v] = hn::MulAdd(whole, Splat(-2.12194440e-4f), rest[v]);
  }
  // A fit of 2 exp(-x), to a relative 1e-7.
  Polynomial(series, rest,
             {-0.0165805181f, 0.083796462f, -0.333352774f, 0.999982946f, -1.99999941f, 2.0f});
  PTERUN_EACH x[v] /= hn::MulAdd(series[v], PowerOfTwo(shifted[v]), Splat(1));
}

template <int kVectors>
HWY_INLINE void Silu(Vector (&x)[kVectors]) {
  TimesSigmoid(x, x);
}

// 0.5 (1 + tanh(u)) is sigmoid(2 u).
template <int kVectors>
HWY_INLINE void GeluTanh(Vector (&x)[kVectors]) {
  Vector u[kVectors];
  PTERUN_EACH u[v] =
      x[v] * hn::MulAdd(x[v] * x[v], Splat(1.59576912f * 0.044715f), Splat(1.59576912f));
  TimesSigmoid(x, u);
}

// By the formula of ErfcOfMagnitude(), for half of erfc(|x| / sqrt(2)). That is nothing from 8 on.
template <int kVectors>
HWY_INLINE void GeluByFormula(Vector (&x)[kVectors]) {
  const Vector rounder = Splat(0x1.8p23f + 126), half = Splat(0.5f), rate = Splat(-0.72134752f);
  Vector t[kVectors], shifted[kVectors], rest[kVectors], decay[kVectors], series[kVectors];
  PTERUN_EACH {
    const Vector size = hn::Min(hn::Abs(x[v]), Splat(8)), square = size * size;
    t[v] = Splat(1) / hn::MulAdd(size, Splat(0.3275911f * 0.70710678f), Splat(1));
    shifted[v] = hn::MulAdd(square, rate, rounder);
    rest[v] = hn::MulAdd(square, rate, rounder - shifted[v]);
  }
  Polynomial(decay, rest, kExp2Terms);
  Polynomial(series, t, kErfcTerms);
  PTERUN_EACH {
    const Vector from_half =
        hn::NegMulAdd(series[v] * t[v], decay[v] * PowerOfTwo(shifted[v]), half);
    x[v] *= half + hn::CopySign(from_half, x[v]);
  }
}

// Taylor's series of erf(x / sqrt(2)) / 2 about each multiple of the step, to within 8e-8. At the
// last it is a half.
struct NormalTable {
  static constexpr int kEntries = 32;
  static constexpr float kStep = 0.1875f;

  constexpr NormalTable() {
    for (int i = 0; i + 1 < kEntries; ++i) {
      const double c = i * kStep, density = 0.3989422804014327 * __builtin_exp(-c * c / 2);
      const double row[] = {density * c * (3 - c * c) / 24, density * (c * c - 1) / 6,
                            density * c / -2, density, __builtin_erf(c * 0.7071067811865476) / 2};
      for (int term = 0; term < 5; ++term) terms[term][i] = float(row[term]);
    }
    terms[4][kEntries - 1] = 0.5f;
  }

  alignas(64) float terms[5][kEntries] = {};  // The highest power's first.
};

// Where two registers hold a row of that table, it takes far fewer instructions.
template <int kVectors>
HWY_INLINE void Gelu(Vector (&x)[kVectors]) {
  if constexpr (2 * kLanes != NormalTable::kEntries) {
    GeluByFormula(x);
  } else {
    static constexpr NormalTable kTable;
    const Vector rounder = Splat(0x1.8p23f), step = Splat(kTable.kStep);
    Vector shifted[kVectors], rest[kVectors], series[kVectors];
    PTERUN_EACH {
      const Vector size = hn::Min(hn::Abs(x[v]), Splat((kTable.kEntries - 1) * kTable.kStep));
      shifted[v] = hn::MulAdd(size, Splat(1 / kTable.kStep), rounder);
      rest[v] = hn::NegMulAdd(shifted[v] - rounder, step, size);
    }
    PTERUN_UNROLLED for (int term = 0; term < 5; ++term) {
      const Vector low = Load(kTable.terms[term]), high = Load(kTable.terms[term] + kLanes);
      PTERUN_EACH {
        // The instruction reads only the low bits of each index.
        const decltype(hn::IndicesFromVec(kFloats, Integers())) entry{
            hn::BitCast(kIntegers, shifted[v]).raw};
        const Vector factor = hn::TwoTablesLookupLanes(low, high, entry);
        series[v] = term ? hn::MulAdd(series[v], rest[v], factor) : factor;
        Pin(series[v].raw);
      }
    }
    PTERUN_EACH x[v] *= Splat(0.5f) + hn::CopySign(series[v], x[v]);
  }
}

// log(1 + exp(x)) is max(x, 0) + log(1 + t), with t = exp(-|x|). That is 2 atanh(t / (2 + t)).
template <int kVectors>
HWY_INLINE void Softplus(Vector (&x)[kVectors]) {
  Vector twice[kVectors], square[kVectors], series[kVectors];
  PTERUN_EACH {
    const Vector t = FullDecay(hn::Neg(hn::Abs(x[v])));
    twice[v] = t / hn::MulAdd(t, Splat(0.5f), Splat(1));
    const Vector z = hn::Max(twice[v], Splat(0x1p-20f)) * Splat(0.5f);  // Its square stays normal.
    square[v] = z * z;
  }
  Polynomial(series, square, {1.0f / 13, 1.0f / 11, 1.0f / 9, 1.0f / 7, 1.0f / 5, 1.0f / 3, 1.0f});
  PTERUN_EACH {
    const auto overflows = hn::Gt(x[v], Splat(88.72283f));  // As exp(x) does.
    x[v] = hn::MulAdd(twice[v], series[v], AtLeast(x[v], Splat(0)));
    x[v] = hn::IfThenElse(overflows, Splat(INFINITY), x[v]);
  }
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

template <void (*kOfFour)(Vector (&)[4]), void (*kOfOne)(Vector (&)[1])>
void MapEach(float* to, const float* from, int64_t count) {
  ForEachBlock<4, kLanes>(count, [&]<int kVectors>(int64_t i, int64_t lanes) PTERUN_INLINE_LAMBDA {
    Vector x[kVectors];
    PTERUN_EACH x[v] = Load(from + i + v * kLanes, lanes);
    if constexpr (kVectors == 4) {
      kOfFour(x);
    } else {
      kOfOne(x);
    }
    PTERUN_EACH Store(x[v], to + i + v * kLanes, lanes);
  });
}
