// Included by functions.cc, inside the namespace and target of one instruction set.
//
// The error function and its kin, in the form of wide_math-inl.h. The polynomials are Chebyshev
// fits.

// (x + 3) exp(x^2) erfc(x) in t = (x - 3) / (x + 3), for x from 0 to 27, to 1e-17.
constexpr double kScaledErfcTerms[] = {
    -1.6395485480678698e-09, -6.459032159942696e-09, 2.4973227668752545e-09,  4.902631771667328e-08,
    4.019188893536195e-08,   -2.334380505942334e-07, -4.026706871716185e-07,  9.996563629058999e-07,
    2.762495446091886e-06,   -4.749835794572455e-06, -1.7469568620774725e-05, 3.039839957518172e-05,
    0.0001075612702659246,   -0.0002767778984323993, -0.000548309663144011,   0.0030340620077886123,
    -0.00121241662936307,    -0.02682723462492517,   0.11952776128737143,     -0.3104672619005538,
    0.5902283571041007,      -0.8833944531698837,    1.0740069070883398};

// erf(x) / x in x^2, up to x = 0.5, to 5e-18.
constexpr double kSmallErfTerms[] = {
    1.4725865480556744e-06, -1.4845849259707869e-05, 0.00012053335124353741,
    -0.0008548297753674966, 0.00522397737302147,     -0.026866170632887928,
    0.11283791670925353,    -0.37612638903183476,    1.1283791670955126};

// erfinv(x) / x in sqrt(4 - log(1 - x^2)) - 3, for every float32 inside (-1, 1), to 1e-8.
constexpr double kInverseErfTerms[] = {
    -1.1664595349252257e-05, 9.176599369823114e-05,  -0.00023656129241839333, 5.533118000024845e-06,
    0.001120383428204402,    -0.0017949712991617635, -0.0010513736225097167,  0.006307687735493757,
    -0.0051893590329833575,  -0.008340990912583099,  0.022141872381726158,    -0.010676076881553271,
    -0.03347612806463944,    0.07519844956318343,    -0.058962111197183455,   -0.04782713114760971,
    1.2822150361188651,      2.079812764006624};

struct Erfc {
  static constexpr double kLow = -INFINITY, kHigh = 26;

  template <int kVectors>
  static HWY_INLINE void OfEach(Wide (&x)[kVectors]) {
    Wide t[kVectors], factor[kVectors], series[kVectors];
    PTERUN_EACH {
      const Wide size = hn::Min(hn::Abs(x[v]), SplatWide(kHigh));
      const Wide inverse = SplatWide(1) / (size + SplatWide(3));
      t[v] = (size - SplatWide(3)) * inverse;
      factor[v] = hn::Exp(kDoubles, hn::Neg(size * size)) * inverse;
    }
    Polynomial(series, t, kScaledErfcTerms);
    PTERUN_EACH {
      const Wide tail = series[v] * factor[v];
      x[v] = hn::IfThenElse(hn::Lt(x[v], SplatWide(0)), SplatWide(2) - tail, tail);
    }
  }
  static double Exact(double x) { return std::erfc(x); }
};

struct WideErf {
  static constexpr double kLow = -INFINITY, kHigh = INFINITY;

  template <int kVectors>
  static HWY_INLINE void OfEach(Wide (&x)[kVectors]) {
    Wide tail[kVectors], square[kVectors], series[kVectors];
    PTERUN_EACH tail[v] = hn::Abs(x[v]), square[v] = x[v] * x[v];
    Erfc::OfEach(tail);
    Polynomial(series, square, kSmallErfTerms);
    PTERUN_EACH {
      x[v] = hn::IfThenElse(hn::Lt(square[v], SplatWide(0.25)), series[v] * x[v],
                            hn::CopySign(SplatWide(1) - tail[v], x[v]));
    }
  }
  static double Exact(double x) { return std::erf(x); }
};

struct WideGelu {
  static constexpr double kLow = -36, kHigh = INFINITY, kRate = -0.7071067811865476;

  template <int kVectors>
  static HWY_INLINE void OfEach(Wide (&x)[kVectors]) {
    Wide twice_below[kVectors];
    PTERUN_EACH twice_below[v] = x[v] * SplatWide(kRate);
    Erfc::OfEach(twice_below);
    PTERUN_EACH x[v] = x[v] * SplatWide(0.5) * twice_below[v];
  }
  static double Exact(double x) { return x * 0.5 * std::erfc(x * kRate); }
};

struct InverseErf {
  static constexpr double kHigh = 1 - 0x1p-24, kLow = -kHigh;

  template <int kVectors>
  static HWY_INLINE void OfEach(Wide (&x)[kVectors]) {
    Wide root[kVectors], series[kVectors];
    PTERUN_EACH {
      const Wide logarithm = Log::Of(SplatWide(1) - x[v] * x[v]);
      root[v] = hn::Sqrt(SplatWide(4) - logarithm) - SplatWide(3);
    }
    Polynomial(series, root, kInverseErfTerms);
    PTERUN_EACH x[v] *= series[v];
  }
  // Only outside the range.
  static double Exact(double x) { return std::abs(x) == 1 ? x * INFINITY : NAN; }
};
