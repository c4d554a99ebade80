// Included by functions.cc, inside the namespace and target of one instruction set.
//
// A function has a vector form, the closed range in which that holds, and the C library's form.
// The first may take several vectors through its steps together.

template <typename Function>
HWY_INLINE hn::Mask<Doubles> IsInRange(Wide x) {
  return hn::And(hn::Ge(x, SplatWide(Function::kLow)), hn::Le(x, SplatWide(Function::kHigh)));
}

struct Log {
  static constexpr double kLow = DBL_MIN, kHigh = DBL_MAX;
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
  static constexpr double kLow = 0x1p-53 - 1, kHigh = DBL_MAX;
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
  static double Exact(double x) { return kShift ? std::cos(x) : std::sin(x); }
};
using Sin = ShiftedSine<0>;
using Cos = ShiftedSine<1>;

struct Tan {
  static constexpr double kLow = Sin::kLow, kHigh = Sin::kHigh;

  template <int kVectors>
  static HWY_INLINE void OfEach(Wide (&x)[kVectors]) {
    Wide cosines[kVectors];
    PTERUN_EACH cosines[v] = x[v];
    Sin::OfEach(x);
    Cos::OfEach(cosines);
    PTERUN_EACH x[v] /= cosines[v];
  }
  static double Exact(double x) { return std::tan(x); }
};

struct Asin {
  static constexpr double kLow = -1, kHigh = 1;
  static HWY_INLINE Wide Of(Wide x) { return hn::Asin(kDoubles, x); }
  static double Exact(double x) { return std::asin(x); }
};
struct Acos {
  static constexpr double kLow = -1, kHigh = 1;
  static HWY_INLINE Wide Of(Wide x) { return hn::Acos(kDoubles, x); }
  static double Exact(double x) { return std::acos(x); }
};
struct Atan {
  static constexpr double kLow = -DBL_MAX, kHigh = DBL_MAX;
  static HWY_INLINE Wide Of(Wide x) { return hn::Atan(kDoubles, x); }
  static double Exact(double x) { return std::atan(x); }
};

struct Sinh {
  static constexpr double kLow = -700, kHigh = 700;
  static HWY_INLINE Wide Of(Wide x) { return hn::Sinh(kDoubles, x); }
  static double Exact(double x) { return std::sinh(x); }
};
struct Cosh {
  static constexpr double kLow = -700, kHigh = 700;
  static HWY_INLINE Wide Of(Wide x) {
    const Wide power = hn::Exp(kDoubles, x);
    return (power + SplatWide(1) / power) * SplatWide(0.5);
  }
  static double Exact(double x) { return std::cosh(x); }
};
struct Asinh {
  static constexpr double kLow = -FLT_MAX, kHigh = FLT_MAX;
  static HWY_INLINE Wide Of(Wide x) {
    const Wide logarithm = Log::Of(hn::Abs(x) + hn::Sqrt(hn::MulAdd(x, x, SplatWide(1))));
    return hn::IfThenElse(hn::Lt(hn::Abs(x), SplatWide(0x1p-16)), x, hn::CopySign(logarithm, x));
  }
  static double Exact(double x) { return std::asinh(x); }
};
struct Acosh {
  static constexpr double kLow = 1, kHigh = FLT_MAX;
  static HWY_INLINE Wide Of(Wide x) {
    return Log::Of(x + hn::Sqrt(hn::MulAdd(x, x, SplatWide(-1))));
  }
  static double Exact(double x) { return std::acosh(x); }
};
struct Atanh {
  static constexpr double kHigh = 1 - 0x1p-24, kLow = -kHigh;
  static HWY_INLINE Wide Of(Wide x) {
    const Wide logarithm = Log::Of((SplatWide(1) + x) / (SplatWide(1) - x));
    return hn::IfThenElse(hn::Lt(hn::Abs(x), SplatWide(0x1p-16)), x, logarithm * SplatWide(0.5));
  }
  static double Exact(double x) { return std::atanh(x); }
};

// ---- For float64 itself ----

struct WideExp {
  static constexpr double kLow = -INFINITY, kHigh = 700;
  static HWY_INLINE Wide Of(Wide x) { return hn::Exp(kDoubles, hn::Max(x, SplatWide(-750))); }
  static double Exact(double x) { return std::exp(x); }
};
struct WideTanh {
  static constexpr double kLow = -DBL_MAX, kHigh = DBL_MAX;
  static HWY_INLINE Wide Of(Wide x) { return hn::Tanh(kDoubles, x); }
  static double Exact(double x) { return std::tanh(x); }
};
struct WideSigmoid {
  static constexpr double kLow = -700, kHigh = INFINITY;
  static HWY_INLINE Wide Of(Wide x) {
    return SplatWide(1) / (SplatWide(1) + WideExp::Of(hn::Neg(x)));
  }
  static double Exact(double x) { return 1 / (1 + std::exp(-x)); }
};
// 0.5 (1 + tanh(u)) is sigmoid(2 u).
struct WideGeluTanh {
  static constexpr double kLow = -20, kHigh = INFINITY, kRate = 1.5957691216057308;
  static HWY_INLINE Wide Of(Wide x) {
    const Wide rate = hn::MulAdd(x * x, SplatWide(kRate * 0.044715), SplatWide(kRate));
    return x * WideSigmoid::Of(x * rate);
  }
  static double Exact(double x) {
    return x * WideSigmoid::Exact(kRate * x * (1 + 0.044715 * x * x));
  }
};

// ---- Of two float32, whose vector form says for which lanes it holds ----

struct Attempt {
  Wide results;
  hn::Mask<Doubles> is_good;
};

struct Power {
  static HWY_INLINE Attempt Of(Wide base, Wide exponent) {
    const Wide logarithm = exponent * Log::Of(base);
    return {hn::Exp(kDoubles, logarithm),
            hn::And(IsInRange<Log>(base), IsInRange<Expm1>(logarithm))};
  }
  static double Exact(double base, double exponent) { return std::pow(base, exponent); }
};
struct Atan2 {
  static HWY_INLINE Attempt Of(Wide y, Wide x) {
    const Wide slope = y / x;
    const Wide turn = hn::CopySign(SplatWide(3.141592653589793), y), angle = Atan::Of(slope);
    return {hn::IfThenElse(hn::IsNegative(x), angle + turn, angle), IsInRange<Atan>(slope)};
  }
  static double Exact(double y, double x) { return std::atan2(y, x); }
};
// Under so small a quotient, no step rounds.
struct Fmod {
  static HWY_INLINE Attempt Of(Wide a, Wide b) {
    const Wide quotient = hn::Trunc(a / b);
    return {hn::CopySign(hn::NegMulAdd(quotient, b, a), a),
            hn::And(hn::Lt(hn::Abs(quotient), SplatWide(0x1p28)), hn::IsFinite(b))};
  }
  static double Exact(double a, double b) { return std::fmod(a, b); }
};
