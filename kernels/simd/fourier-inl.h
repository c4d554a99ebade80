// Included by loops.cc, inside the namespace and target of one instruction set.

template <typename T>
struct Points {
  static constexpr hn::ScalableTag<T> kParts{};
  static constexpr int kCount = int(hn::MaxLanes(kParts));

  hn::Vec<hn::ScalableTag<T>> real, imaginary;

  HWY_INLINE Points operator+(Points b) const { return {real + b.real, imaginary + b.imaginary}; }
  HWY_INLINE Points operator-(Points b) const { return {real - b.real, imaginary - b.imaginary}; }
};

template <typename T>
HWY_INLINE Points<T> Times(Points<T> a, const T* factor) {
  const auto real = hn::Set(a.kParts, factor[0]), imaginary = hn::Set(a.kParts, factor[1]);
  return {hn::NegMulAdd(a.imaginary, imaginary, a.real * real),
          hn::MulAdd(a.imaginary, real, a.real * imaginary)};
}
template <typename T>
HWY_INLINE Points<T> TimesI(Points<T> a) {
  return {hn::Neg(a.imaginary), a.real};
}
template <typename T>
HWY_INLINE Points<T> MulAdd(Points<T> a, T factor, Points<T> b) {
  return {hn::MulAdd(a.real, hn::Set(a.kParts, factor), b.real),
          hn::MulAdd(a.imaginary, hn::Set(a.kParts, factor), b.imaginary)};
}

HWY_INLINE Points<float> LoadPoints(Split<float> from, int64_t at, int64_t count) {
  return {Load(from.real + at, count), Load(from.imaginary + at, count)};
}
HWY_INLINE Points<double> LoadPoints(Split<double> from, int64_t at, int64_t count) {
  return {LoadWide(from.real + at, count), LoadWide(from.imaginary + at, count)};
}
template <typename T>
HWY_INLINE void Store(Points<T> points, Split<T> to, int64_t at, int64_t count) {
  Store(points.real, to.real + at, count);
  Store(points.imaginary, to.imaginary + at, count);
}

template <typename T>
HWY_INLINE std::array<Points<T>, 4> Butterfly(Points<T> a, Points<T> b, Points<T> c, Points<T> d) {
  return {(a + c) + (b + d), (a - c) - TimesI(b - d), (a + c) - (b + d), (a - c) + TimesI(b - d)};
}

template <typename T, typename Get, typename Put>
HWY_INLINE void ButterflyOfEight(const Get& get, const Put& put) {
  constexpr T kRoot = T(0.70710678118654752);
  const auto even = Butterfly(get(0), get(2), get(4), get(6));
  const auto odd = Butterfly(get(1), get(3), get(5), get(7));
  const Points<T> first = odd[1] - TimesI(odd[1]), third = odd[3] + TimesI(odd[3]);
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
template <int kRadix, typename T, typename Get, typename Put>
HWY_INLINE void OddButterfly(int radix, const T* roots, int64_t step, const Get& get,
                             const Put& put) {
  const int half = radix / 2;
  const Points<T> first = get(0);
  Points<T> sums[kRadix / 2]{}, differences[kRadix / 2]{}, total = first;
  for (int j = 1; j <= half; ++j) {
    const Points<T> a = get(j), b = get(radix - j);
    total = total + (sums[j - 1] = a + b);
    differences[j - 1] = a - b;
  }
  put(0, total);
  _Pragma("GCC unroll 2") for (int k = 1; k <= half; ++k) {
    Points<T> even = first, odd{hn::Zero(first.kParts), hn::Zero(first.kParts)};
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
template <int kRadix, typename T>
void PassOfRadix(Split<T> to, Split<T> from, const T* roots, int any_radix, int64_t count,
                 int64_t stride, int64_t transforms) {
  const int radix = kRadix < kMaxRadix ? kRadix : any_radix;
  const int64_t run = stride * transforms, gap = count * run;
  for (int64_t p = 0; p < count; ++p) {
    ForEachBlock<1, Points<T>::kCount>(
        run, [&]<int>(int64_t q, int64_t lanes) PTERUN_INLINE_LAMBDA {
          const auto get = [&](int j) PTERUN_INLINE_LAMBDA {
            return LoadPoints(from, p * run + j * gap + q, lanes);
          };
          const auto put = [&](int k, Points<T> sum) PTERUN_INLINE_LAMBDA {
            if (k > 0 && p > 0) sum = Times(sum, roots + 2 * k * p * stride);
            Store(sum, to, (p * radix + k) * run + q, lanes);
          };
          if constexpr (kRadix == 2) {
            const Points<T> a = get(0), b = get(1);
            put(0, a + b);
            put(1, a - b);
          } else if constexpr (kRadix == 4) {
            const auto sums = Butterfly(get(0), get(1), get(2), get(3));
            PTERUN_UNROLLED for (int k = 0; k < 4; ++k) put(k, sums[k]);
          } else if constexpr (kRadix == 8) {
            ButterflyOfEight<T>(get, put);
          } else {
            OddButterfly<kRadix>(radix, roots, count * stride, get, put);
          }
        });
  }
}

template <typename T>
void FourierPass(Split<T> to, Split<T> from, const T* roots, int radix, int64_t count,
                 int64_t stride, int64_t transforms) {
  const auto pass = radix == 2   ? PassOfRadix<2, T>
                    : radix == 3 ? PassOfRadix<3, T>
                    : radix == 4 ? PassOfRadix<4, T>
                    : radix == 8 ? PassOfRadix<8, T>
                    : radix == 5 ? PassOfRadix<5, T>
                                 : PassOfRadix<kMaxRadix, T>;
  pass(to, from, roots, radix, count, stride, transforms);
}

template <typename T>
void Twist(Split<T> data, const T* factors, int64_t points, int64_t transforms) {
  for (int64_t k = 0; k < points; ++k) {
    const int64_t at = k * transforms;
    Store(Times(LoadPoints(data, at, transforms), factors + 2 * k), data, at, transforms);
  }
}

template <typename T>
void FoldSpectrum(Split<T> to, Split<T> from, const T* factors, int64_t half, int64_t points,
                  int64_t transforms) {
  for (int64_t k = 0; k < points; ++k) {
    const Points<T> a = LoadPoints(from, k * transforms, transforms);
    Points<T> b = LoadPoints(from, (half - k) * transforms, transforms);
    b.imaginary = hn::Neg(b.imaginary);
    Store(a + b + Times(a - b, factors + 2 * k), to, k * transforms, transforms);
  }
}

void LoadComplexRows(Split<float> to, const float* from, int64_t stride, int64_t points,
                     int64_t transforms) {
  ForEachBlock<1, kLanes>(2 * points, [&]<int>(int64_t first, int64_t count) PTERUN_INLINE_LAMBDA {
    Vector square[kLanes];
    PTERUN_UNROLLED for (int i = 0; i < kLanes; ++i) {
      square[i] = i < transforms ? Load(from + i * stride + first, count) : Splat(0);
    }
    TransposeSquare(square);
    PTERUN_UNROLLED for (int i = 0; i < kLanes; i += 2) {
      if (i < count)
        Store({square[i], square[i + 1]}, to, (first + i) / 2 * transforms, transforms);
    }
  });
}

void StoreComplexRows(float* to, int64_t stride, Split<float> from, int64_t points,
                      int64_t transforms, float scale) {
  ForEachBlock<1, kLanes>(2 * points, [&]<int>(int64_t first, int64_t count) PTERUN_INLINE_LAMBDA {
    Vector square[kLanes];
    PTERUN_UNROLLED for (int i = 0; i < kLanes; i += 2) {
      const auto one = LoadPoints(from, (first + (i < count ? i : 0)) / 2 * transforms, transforms);
      square[i] = one.real * Splat(scale);
      square[i + 1] = one.imaginary * Splat(scale);
    }
    TransposeSquare(square);
    PTERUN_UNROLLED for (int i = 0; i < kLanes; ++i) {
      if (i < transforms) Store(square[i], to + i * stride + first, count);
    }
  });
}

void LoadComplexColumns(Split<float> to, const float* from, int64_t stride, int64_t points,
                        int64_t transforms) {
  const int64_t beyond = 2 * transforms - kLanes;
  for (int64_t k = 0; k < points; ++k, from += stride) {
    const Vector low = Load(from, 2 * transforms);
    const Vector high = beyond > 0 ? Load(from + kLanes, beyond) : low;
    Store({hn::ConcatEven(kFloats, high, low), hn::ConcatOdd(kFloats, high, low)}, to,
          k * transforms, transforms);
  }
}

void StoreComplexColumns(float* to, int64_t stride, Split<float> from, int64_t points,
                         int64_t transforms, float scale) {
  const int64_t beyond = 2 * transforms - kLanes;
  for (int64_t k = 0; k < points; ++k, to += stride) {
    const auto [real, imaginary] = LoadPoints(from, k * transforms, transforms);
    Store(hn::InterleaveWholeLower(kFloats, real, imaginary) * Splat(scale), to, 2 * transforms);
    if (beyond <= 0) continue;
    Store(hn::InterleaveWholeUpper(kFloats, real, imaginary) * Splat(scale), to + kLanes, beyond);
  }
}
