// Included by loops.cc, inside the namespace and target of one instruction set.

// Columns are taken through so many positions at a time, which the CPU can prefetch together.
constexpr int64_t kBandLength = 16;

struct Sum {
  static constexpr double kNothing = 0;
  static HWY_INLINE Wide With(Wide so_far, Wide x) { return so_far + x; }
};
struct Product {
  static constexpr double kNothing = 1;
  static HWY_INLINE Wide With(Wide so_far, Wide x) { return so_far * x; }
};

template <typename Fold>
void FoldColumns(double* results, const Lines& shared) {
  const Lines lines = shared;
  for (int64_t begin = 0; begin < lines.length; begin += kBandLength) {
    const int64_t end = std::min(begin + kBandLength, lines.length);
    ForEachBlock<8, kWideLanes>(
        lines.count, [&]<int kVectors>(int64_t i, int64_t count) PTERUN_INLINE_LAMBDA {
          Wide so_far[kVectors];
          PTERUN_EACH so_far[v] =
              begin ? LoadWide(results + i + v * kWideLanes, count) : SplatWide(Fold::kNothing);
          for (int64_t k = begin; k < end; ++k) {
            const float* const from = lines.data + k * lines.stride + i;
            PTERUN_EACH so_far[v] = Fold::With(so_far[v], LoadWide(from + v * kWideLanes, count));
          }
          PTERUN_EACH Store(so_far[v], results + i + v * kWideLanes, count);
        });
  }
}

void SumRows(double* sums, const Lines& shared) {
  const Lines lines = shared;
  for (int64_t row = 0; row < lines.count; ++row) {
    const float* const from = lines.data + row * lines.stride;
    Wide parts[4] = {SplatWide(0), SplatWide(0), SplatWide(0), SplatWide(0)};
    ForEachBlock<4, kWideLanes>(
        lines.length, [&]<int kVectors>(int64_t i, int64_t count) PTERUN_INLINE_LAMBDA {
          PTERUN_EACH parts[v] += LoadWide(from + i + v * kWideLanes, count);
        });
    sums[row] = hn::ReduceSum(kDoubles, (parts[0] + parts[1]) + (parts[2] + parts[3]));
  }
}

void MeasureColumns(double* sums, double* squares, const double* pivots, const Lines& shared) {
  const Lines lines = shared;
  for (int64_t begin = 0; begin < lines.length; begin += kBandLength) {
    const int64_t end = std::min(begin + kBandLength, lines.length);
    ForEachBlock<4, kWideLanes>(
        lines.count, [&]<int kVectors>(int64_t i, int64_t count) PTERUN_INLINE_LAMBDA {
          Wide pivot[kVectors], sum[kVectors], square[kVectors];
          PTERUN_EACH {
            const int64_t at = i + v * kWideLanes;
            pivot[v] = LoadWide(pivots + at, count);
            sum[v] = begin ? LoadWide(sums + at, count) : SplatWide(0);
            square[v] = begin ? LoadWide(squares + at, count) : SplatWide(0);
          }
          for (int64_t k = begin; k < end; ++k) {
            const float* const from = lines.data + k * lines.stride + i;
            PTERUN_EACH {
              const Wide distance = LoadWide(from + v * kWideLanes, count) - pivot[v];
              sum[v] += distance;
              square[v] = hn::MulAdd(distance, distance, square[v]);
            }
          }
          PTERUN_EACH {
            Store(sum[v], sums + i + v * kWideLanes, count);
            Store(square[v], squares + i + v * kWideLanes, count);
          }
        });
  }
}

void MeasureRows(double* sums, double* squares, const double* pivots, const Lines& shared) {
  const Lines lines = shared;
  for (int64_t row = 0; row < lines.count; ++row) {
    const float* const from = lines.data + row * lines.stride;
    const Wide pivot = SplatWide(pivots[row]), zero = SplatWide(0);
    Wide sum[4] = {zero, zero, zero, zero}, square[4] = {zero, zero, zero, zero};
    ForEachBlock<4, kWideLanes>(
        lines.length, [&]<int kVectors>(int64_t i, int64_t count) PTERUN_INLINE_LAMBDA {
          PTERUN_EACH {
            Wide distance = LoadWide(from + i + v * kWideLanes, count) - pivot;
            if (count < kWideLanes)
              distance = hn::IfThenElseZero(hn::FirstN(kDoubles, count), distance);
            sum[v] += distance;
            square[v] = hn::MulAdd(distance, distance, square[v]);
          }
        });
    sums[row] = hn::ReduceSum(kDoubles, (sum[0] + sum[1]) + (sum[2] + sum[3]));
    squares[row] = hn::ReduceSum(kDoubles, (square[0] + square[1]) + (square[2] + square[3]));
  }
}

template <bool kIsMax>
HWY_INLINE hn::Mask<Floats> Replaces(Vector x, Vector best) {
  return hn::AndNot(kIsMax ? hn::Le(x, best) : hn::Ge(x, best), hn::Eq(best, best));
}

template <bool kIsMax>
void ExtremesOfColumns(float* values, int32_t* positions, const Lines& shared) {
  const Lines lines = shared;
  float* const words = reinterpret_cast<float*>(positions);
  for (int64_t begin = 0; begin < lines.length; begin += kBandLength) {
    const int64_t end = std::min(begin + kBandLength, lines.length);
    ForEachBlock<4, kLanes>(
        lines.count, [&]<int kVectors>(int64_t i, int64_t count) PTERUN_INLINE_LAMBDA {
          Vector best[kVectors], where[kVectors];
          PTERUN_EACH {
            best[v] = Load((begin ? values : lines.data) + i + v * kLanes, count);
            where[v] = LoadOr(0, begin ? words : nullptr, i + v * kLanes, count);
          }
          for (int64_t k = begin; k < end; ++k) {
            const Vector position = hn::BitCast(kFloats, hn::Set(kIntegers, int32_t(k)));
            PTERUN_EACH {
              const Vector x = Load(lines.data + k * lines.stride + i + v * kLanes, count);
              const auto replaces = Replaces<kIsMax>(x, best[v]);
              best[v] = hn::IfThenElse(replaces, x, best[v]);
              where[v] = hn::IfThenElse(replaces, position, where[v]);
            }
          }
          PTERUN_EACH {
            Store(best[v], values + i + v * kLanes, count);
            if (words) Store(where[v], words + i + v * kLanes, count);
          }
        });
  }
}

template <bool kIsMax>
HWY_INLINE float ExtremeOf(const float* from, int64_t length) {
  const Vector first = Splat(from[0]);
  Vector best[4] = {first, first, first, first};
  auto has_nan = hn::IsNaN(first);
  const auto better = [](Vector a, Vector b)
                          PTERUN_INLINE_LAMBDA { return kIsMax ? hn::Max(a, b) : hn::Min(a, b); };
  ForEachBlock<4, kLanes>(length, [&]<int kVectors>(int64_t i, int64_t count) PTERUN_INLINE_LAMBDA {
    PTERUN_EACH {
      Vector x = Load(from + i + v * kLanes, count);
      if (count < kLanes) x = hn::IfThenElse(hn::FirstN(kFloats, count), x, first);
      best[v] = better(best[v], x);
      has_nan = hn::Or(has_nan, hn::IsNaN(x));
    }
  });
  if (!hn::AllFalse(kFloats, has_nan)) return NAN;
  const Vector all = better(better(best[0], best[1]), better(best[2], best[3]));
  return kIsMax ? hn::ReduceMax(kFloats, all) : hn::ReduceMin(kFloats, all);
}

template <bool kIsMax>
void ExtremesOfRows(float* values, int32_t* positions, const Lines& shared) {
  const Lines lines = shared;
  for (int64_t row = 0; row < lines.count; ++row) {
    const float* const from = lines.data + row * lines.stride;
    values[row] = ExtremeOf<kIsMax>(from, lines.length);
    if (!positions) continue;
    // The caller's other threads could change the row meanwhile, so it may not be found again.
    int64_t position = 0;
    for (int64_t i = 0; i < lines.length; i += kLanes) {
      const Vector x = Load(from + i, lines.length - i);
      const auto lane =
          hn::FindFirstTrue(kFloats, hn::Or(hn::Eq(x, Splat(values[row])), hn::IsNaN(x)));
      if (lane < 0) continue;
      position = std::min<int64_t>(i + lane, lines.length - 1);
      break;
    }
    positions[row] = int32_t(position);
    values[row] = from[position];
  }
}
