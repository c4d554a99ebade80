// Included by loops.cc, inside the namespace and target of one instruction set.
//
// A function has a vector form, the open range in which that holds, and the C library's form.

struct Log {
  static constexpr double kLow = 0, kHigh = INFINITY;
  static HWY_INLINE Wide Of(Wide x) { return hn::Log(kDoubles, x); }
  static double Exact(double x) { return std::log(x); }
};
struct Log2 : Log {
  static HWY_INLINE Wide Of(Wide x) { return Log::Of(x) * SplatWide(1.4426950408889634); }
  static double Exact(double x) { return std::log2(x); }
};
struct Log10 : Log {
  static HWY_INLINE Wide Of(Wide x) { return Log::Of(x) * SplatWide(0.4342944819032518); }
  static double Exact(double x) { return std::log10(x); }
};
struct Log1p {
  static constexpr double kLow = -1, kHigh = INFINITY;
  // The sum is exact enough unless x is so small that it is its own result.
  static HWY_INLINE Wide Of(Wide x) {
    return hn::IfThenElse(hn::Lt(hn::Abs(x), SplatWide(0x1p-28)), x, Log::Of(x + SplatWide(1)));
  }
  static double Exact(double x) { return std::log1p(x); }
};
struct Expm1 {
  static constexpr double kLow = -700, kHigh = 700;
  static HWY_INLINE Wide Of(Wide x) { return hn::CopySign(hn::Expm1(kDoubles, x), x); }
  static double Exact(double x) { return std::expm1(x); }
};
// The sine of x + kShift pi / 2, to a relative 1e-10.
template <int kShift>
HWY_INLINE Wide ShiftedSine(Wide x) {
  // Adding 1.5 * 2^52 rounds to an integer, and leaves it in the low bits.
  const Wide rounder = SplatWide(0x1.8p52);
  Wide turns = x * SplatWide(0.3183098861837907);
  if (kShift) turns += SplatWide(0.5);
  const Wide rounded = turns + rounder;
  turns = rounded - rounder;
  if (kShift) turns -= SplatWide(0.5);
  // Pi in two parts, the first short enough for its product to be exact.
  const Wide rest = hn::NegMulAdd(turns, SplatWide(1.2154201013012384e-10),
                                  hn::NegMulAdd(turns, SplatWide(0x1.921fb544p1), x));
  const Wide square = rest * rest;
  Wide series = SplatWide(-1 / 1307674368000.0);
  PTERUN_UNROLLED for (const double factorial :
                       {6227020800.0, -39916800.0, 362880.0, -5040.0, 120.0, -6.0, 1.0}) {
    series = hn::MulAdd(series, square, SplatWide(1 / factorial));
  }
  const auto sign = hn::ShiftLeft<63>(hn::BitCast(hn::RebindToUnsigned<Doubles>(), rounded));
  return hn::Xor(series * rest, hn::BitCast(kDoubles, sign));
}
struct Sin {
  static constexpr double kLow = -39000, kHigh = 39000;
  static HWY_INLINE Wide Of(Wide x) { return ShiftedSine<0>(x); }
  static double Exact(double x) { return std::sin(x); }
};
struct Cos : Sin {
  static HWY_INLINE Wide Of(Wide x) { return ShiftedSine<1>(x); }
  static double Exact(double x) { return std::cos(x); }
};

// Replaces each of the first `count` lanes that is not good with exact(lane).
template <typename Exact>
HWY_INLINE Wide Mended(Wide results, hn::Mask<Doubles> is_good, int64_t count, const Exact& exact) {
  if (HWY_LIKELY(hn::AllTrue(kDoubles, is_good))) return results;
  double lanes[kWideLanes];
  Store(hn::IfThenElse(is_good, results, SplatWide(NAN)), lanes, kWideLanes);
  for (int lane = 0; lane < std::min<int64_t>(count, kWideLanes); ++lane) {
    if (lanes[lane] != lanes[lane]) lanes[lane] = exact(lane);
  }
  return LoadWide(lanes, kWideLanes);
}

template <typename Function>
HWY_INLINE hn::Mask<Doubles> IsInRange(Wide x) {
  return hn::And(hn::Gt(x, SplatWide(Function::kLow)), hn::Lt(x, SplatWide(Function::kHigh)));
}

template <typename Function>
HWY_NOINLINE void WideMap(float* to, const float* from, int64_t count) {
  for (int64_t i = 0; i < count; i += kWideLanes) {
    const Wide x = LoadWide(from + i, count - i);
    const auto exact = [&](int lane) { return Function::Exact(from[i + lane]); };
    Store(Mended(Function::Of(x), IsInRange<Function>(x), count - i, exact), to + i, count - i);
  }
}

void Power(float* to, const float* bases, const float* exponents, int64_t count) {
  for (int64_t i = 0; i < count; i += kWideLanes) {
    const Wide base = LoadWide(bases + i, count - i);
    const Wide logarithm = LoadWide(exponents + i, count - i) * Log::Of(base);
    const auto is_good = hn::And(IsInRange<Log>(base), IsInRange<Expm1>(logarithm));
    const auto exact = [&](int lane) {
      return std::pow(double(bases[i + lane]), exponents[i + lane]);
    };
    Store(Mended(hn::Exp(kDoubles, logarithm), is_good, count - i, exact), to + i, count - i);
  }
}
