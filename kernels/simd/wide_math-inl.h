// Included by loops.cc, inside the namespace and target of one instruction set.
//
// A function has a vector form, the open range in which that holds, and the C library's form. It
// may also have one that takes several vectors through its steps together.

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
struct ShiftedSine {
  static constexpr double kLow = -39000, kHigh = 39000;

  template <int kVectors>
  static HWY_INLINE void OfEach(Wide (&x)[kVectors]) {
    // Adding 1.5 * 2^52 rounds to an integer, and leaves it in the low bits.
    const Wide rounder = SplatWide(0x1.8p52), half = SplatWide(0.5);
    Wide rounded[kVectors], square[kVectors], series[kVectors];
    PTERUN_EACH {
      const Wide per_pi = SplatWide(0.3183098861837907);
      rounded[v] =
          kShift ? hn::MulAdd(x[v], per_pi, half) + rounder : hn::MulAdd(x[v], per_pi, rounder);
      const Wide turns = kShift ? rounded[v] - rounder - half : rounded[v] - rounder;
      // Pi in two parts, the first short enough for its product to be exact.
      x[v] = hn::NegMulAdd(turns, SplatWide(1.2154201013012384e-10),
                           hn::NegMulAdd(turns, SplatWide(0x1.921fb544p1), x[v]));
      square[v] = x[v] * x[v];
      series[v] = SplatWide(-1 / 1307674368000.0);
    }
    PTERUN_UNROLLED for (const double factorial :
                         {6227020800.0, -39916800.0, 362880.0, -5040.0, 120.0, -6.0, 1.0}) {
      PTERUN_EACH {
        series[v] = hn::MulAdd(series[v], square[v], SplatWide(1 / factorial));
        Pin(series[v].raw);
      }
    }
    PTERUN_EACH {
      const auto sign = hn::ShiftLeft<63>(hn::BitCast(hn::RebindToUnsigned<Doubles>(), rounded[v]));
      x[v] = hn::Xor(series[v] * x[v], hn::BitCast(kDoubles, sign));
    }
  }
  static HWY_INLINE Wide Of(Wide x) {
    Wide one[] = {x};
    OfEach(one);
    return one[0];
  }
  static double Exact(double x) { return kShift ? std::cos(x) : std::sin(x); }
};
using Sin = ShiftedSine<0>;
using Cos = ShiftedSine<1>;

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
  constexpr int kVectors = 4;  // One alone is a long chain for the CPU to wait on.
  for (int64_t i = 0; i < count; i += kWideLanes) {
    for (; i + kVectors * kWideLanes < count; i += kVectors * kWideLanes) {
      Wide x[kVectors];
      PTERUN_EACH x[v] = LoadWide(from + i + v * kWideLanes, kWideLanes);
      auto is_good = IsInRange<Function>(x[0]);
      PTERUN_EACH is_good = hn::And(is_good, IsInRange<Function>(x[v]));
      if (!hn::AllTrue(kDoubles, is_good)) break;
      if constexpr (requires { Function::OfEach(x); }) {
        Function::OfEach(x);
      } else {
        PTERUN_EACH x[v] = Function::Of(x[v]);
      }
      PTERUN_EACH Store(x[v], to + i + v * kWideLanes, kWideLanes);
    }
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
