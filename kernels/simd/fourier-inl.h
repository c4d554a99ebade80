// Included by loops.cc, inside the namespace and target of one instruction set.

struct Points {
  Wide real;
  Wide imaginary;
};

HWY_INLINE Points operator+(Points a, Points b) {
  return {a.real + b.real, a.imaginary + b.imaginary};
}
HWY_INLINE Points operator-(Points a, Points b) {
  return {a.real - b.real, a.imaginary - b.imaginary};
}
HWY_INLINE Points Times(Points a, const double* factor) {
  const Wide real = SplatWide(factor[0]), imaginary = SplatWide(factor[1]);
  return {hn::NegMulAdd(a.imaginary, imaginary, a.real * real),
          hn::MulAdd(a.imaginary, real, a.real * imaginary)};
}
HWY_INLINE Points TimesI(Points a) { return {hn::Neg(a.imaginary), a.real}; }
HWY_INLINE Points MulAdd(Points a, double factor, Points b) {
  return {hn::MulAdd(a.real, SplatWide(factor), b.real),
          hn::MulAdd(a.imaginary, SplatWide(factor), b.imaginary)};
}

HWY_INLINE Points LoadPoints(Split from, int64_t at, int64_t count) {
  return {LoadWide(from.real + at, count), LoadWide(from.imaginary + at, count)};
}
HWY_INLINE void Store(Points points, Split to, int64_t at, int64_t count) {
  Store(points.real, to.real + at, count);
  Store(points.imaginary, to.imaginary + at, count);
}

HWY_INLINE std::array<Points, 4> ButterflyOfFour(Points a, Points b, Points c, Points d) {
  return {(a + c) + (b + d), (a - c) - TimesI(b - d), (a + c) - (b + d), (a - c) + TimesI(b - d)};
}

template <typename Get, typename Put>
HWY_INLINE void ButterflyOfEight(const Get& get, const Put& put) {
  constexpr double kRoot = 0.70710678118654752;
  const auto even = ButterflyOfFour(get(0), get(2), get(4), get(6));
  const auto odd = ButterflyOfFour(get(1), get(3), get(5), get(7));
  const Points first = odd[1] - TimesI(odd[1]), third = odd[3] + TimesI(odd[3]);
  put(0, even[0] + odd[0]);
  put(4, even[0] - odd[0]);
  put(1, MulAdd(first, kRoot, even[1]));
  put(5, MulAdd(first, -kRoot, even[1]));
  put(2, even[2] - TimesI(odd[2]));
  put(6, even[2] + TimesI(odd[2]));
  put(3, MulAdd(third, -kRoot, even[3]));
  put(7, MulAdd(third, kRoot, even[3]));
}

// roots[2 * k * step] is exp(-2 pi i k / radix). Opposite terms share their cosines and sines.
template <int kRadix, typename Get, typename Put>
HWY_INLINE void OddButterfly(int radix, const double* roots, int64_t step, const Get& get,
                             const Put& put) {
  const int half = radix / 2;
  const Points first = get(0);
  Points sums[kRadix / 2]{}, differences[kRadix / 2]{}, total = first;
  for (int j = 1; j <= half; ++j) {
    const Points a = get(j), b = get(radix - j);
    total = total + (sums[j - 1] = a + b);
    differences[j - 1] = a - b;
  }
  put(0, total);
  _Pragma("GCC unroll 2") for (int k = 1; k <= half; ++k) {
    Points even = first, odd{SplatWide(0), SplatWide(0)};
    _Pragma("GCC unroll 2") for (int j = 1, power = k; j <= half; ++j) {
      even = MulAdd(sums[j - 1], roots[2 * power * step], even);
      odd = MulAdd(differences[j - 1], roots[2 * power * step + 1], odd);
      power += power + k < radix ? k : k - radix;
    }
    put(k, even + TimesI(odd));
    put(radix - k, even - TimesI(odd));
  }
}

// A kRadix of kMaxRadix stands for `any_radix`.
template <int kRadix>
void PassOfRadix(Split to, Split from, const double* roots, int any_radix, int64_t count,
                 int64_t stride, int64_t transforms) {
  const int radix = kRadix < kMaxRadix ? kRadix : any_radix;
  const int64_t run = stride * transforms, gap = count * run;
  for (int64_t p = 0; p < count; ++p) {
    ForEachBlock<1, kWideLanes>(run, [&]<int>(int64_t q, int64_t lanes) PTERUN_INLINE_LAMBDA {
      const auto get = [&](int j) PTERUN_INLINE_LAMBDA {
        return LoadPoints(from, p * run + j * gap + q, lanes);
      };
      const auto put = [&](int k, Points sum) PTERUN_INLINE_LAMBDA {
        if (k > 0 && p > 0) sum = Times(sum, roots + 2 * k * p * stride);
        Store(sum, to, (p * radix + k) * run + q, lanes);
      };
      if constexpr (kRadix == 2) {
        const Points a = get(0), b = get(1);
        put(0, a + b);
        put(1, a - b);
      } else if constexpr (kRadix == 4) {
        const auto sums = ButterflyOfFour(get(0), get(1), get(2), get(3));
        PTERUN_UNROLLED for (int k = 0; k < 4; ++k) put(k, sums[k]);
      } else if constexpr (kRadix == 8) {
        ButterflyOfEight(get, put);
      } else {
        OddButterfly<kRadix>(radix, roots, count * stride, get, put);
      }
    });
  }
}

void FourierPass(Split to, Split from, const double* roots, int radix, int64_t count,
                 int64_t stride, int64_t transforms) {
  const auto pass = radix == 2   ? PassOfRadix<2>
                    : radix == 3 ? PassOfRadix<3>
                    : radix == 4 ? PassOfRadix<4>
                    : radix == 5 ? PassOfRadix<5>
                    : radix == 8 ? PassOfRadix<8>
                                 : PassOfRadix<kMaxRadix>;
  pass(to, from, roots, radix, count, stride, transforms);
}

void Twist(Split data, const double* factors, int64_t points, int64_t transforms) {
  for (int64_t k = 0; k < points; ++k) {
    const int64_t at = k * transforms;
    Store(Times(LoadPoints(data, at, transforms), factors + 2 * k), data, at, transforms);
  }
}

void FoldSpectrum(Split to, Split from, const double* factors, int64_t half, int64_t points,
                  int64_t transforms) {
  for (int64_t k = 0; k < points; ++k) {
    const Points a = LoadPoints(from, k * transforms, transforms);
    Points b = LoadPoints(from, (half - k) * transforms, transforms);
    b.imaginary = hn::Neg(b.imaginary);
    Store(a + b + Times(a - b, factors + 2 * k), to, k * transforms, transforms);
  }
}

void LoadComplexRows(Split to, const float* from, int64_t stride, int64_t points,
                     int64_t transforms) {
  ForEachBlock<1, kWideLanes>(
      2 * points, [&]<int>(int64_t first, int64_t count) PTERUN_INLINE_LAMBDA {
        Wide square[kWideLanes];
        PTERUN_UNROLLED for (int i = 0; i < kWideLanes; ++i) {
          square[i] = i < transforms ? LoadWide(from + i * stride + first, count) : SplatWide(0);
        }
        TransposeSquare(square);
        PTERUN_UNROLLED for (int i = 0; i < kWideLanes; i += 2) {
          if (i < count)
            Store({square[i], square[i + 1]}, to, (first + i) / 2 * transforms, transforms);
        }
      });
}

void StoreComplexRows(float* to, int64_t stride, Split from, int64_t points, int64_t transforms,
                      double scale) {
  ForEachBlock<1, kWideLanes>(
      2 * points, [&]<int>(int64_t first, int64_t count) PTERUN_INLINE_LAMBDA {
        Wide square[kWideLanes];
        PTERUN_UNROLLED for (int i = 0; i < kWideLanes; i += 2) {
          const Points one =
              LoadPoints(from, (first + (i < count ? i : 0)) / 2 * transforms, transforms);
          square[i] = one.real * SplatWide(scale);
          square[i + 1] = one.imaginary * SplatWide(scale);
        }
        TransposeSquare(square);
        PTERUN_UNROLLED for (int i = 0; i < kWideLanes; ++i) {
          if (i < transforms) Store(square[i], to + i * stride + first, count);
        }
      });
}

void LoadComplexColumns(Split to, const float* from, int64_t stride, int64_t points,
                        int64_t transforms) {
  const int64_t beyond = 2 * transforms - kWideLanes;
  for (int64_t k = 0; k < points; ++k, from += stride) {
    const Wide low = LoadWide(from, 2 * transforms);
    const Wide high = beyond > 0 ? LoadWide(from + kWideLanes, beyond) : low;
    Store({hn::ConcatEven(kDoubles, high, low), hn::ConcatOdd(kDoubles, high, low)}, to,
          k * transforms, transforms);
  }
}

void StoreComplexColumns(float* to, int64_t stride, Split from, int64_t points, int64_t transforms,
                         double scale) {
  const int64_t beyond = 2 * transforms - kWideLanes;
  for (int64_t k = 0; k < points; ++k, to += stride) {
    const Points one = LoadPoints(from, k * transforms, transforms);
    const Wide real = one.real * SplatWide(scale), imaginary = one.imaginary * SplatWide(scale);
    Store(hn::InterleaveWholeLower(kDoubles, real, imaginary), to, 2 * transforms);
    if (beyond > 0)
      Store(hn::InterleaveWholeUpper(kDoubles, real, imaginary), to + kWideLanes, beyond);
  }
}
