// Included by kernels.cc, inside the namespace and target of one instruction set.
//
// Toom-Cook at the points 0, a, -a, b, -b and infinity. These two lose several times less precision
// than the usual 1 and 2.

constexpr float kA = 0.625f, kB = 1.5f, kAA = kA * kA, kBB = kB * kB;

HWY_INLINE Vector Times(float factor, Vector x, Vector addend) {
  return hn::MulAdd(Splat(factor), x, addend);
}

// Each point takes the polynomial whose roots are the other points.
HWY_INLINE void TransformInput(Vector (&to)[6], const Vector (&x)[6]) {
  const Vector even_a = Times(-kBB, x[2], x[4]), odd_a = Times(-kBB, x[1], x[3]);
  const Vector even_b = Times(-kAA, x[2], x[4]), odd_b = Times(-kAA, x[1], x[3]);
  to[0] = Times(kAA * kBB, x[0], Times(-kAA, x[2], even_a));
  to[1] = Times(kA, odd_a, even_a);
  to[2] = Times(-kA, odd_a, even_a);
  to[3] = Times(kB, odd_b, even_b);
  to[4] = Times(-kB, odd_b, even_b);
  to[5] = Times(kAA * kBB, x[1], Times(-(kAA + kBB), x[3], x[5]));
}

// What those polynomials are worth at their own points. The input's transform divides by them,
// since it is done less often than the weights'.
constexpr float kAtA = 2 * kAA * (kAA - kBB), kAtB = 2 * kBB * (kBB - kAA);
constexpr float kWorth[6] = {kAA * kBB, kAtA, kAtA, kAtB, kAtB, 1};

void WinogradInput(float* points, int64_t stride, const float* const* pixels, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    Vector columns[6][6], line[6], result[6];
    for (int x = 0; x < 6; ++x) {
      PTERUN_UNROLLED for (int y = 0; y < 6; ++y) line[y] = Load(pixels[y * 6 + x] + i, count - i);
      TransformInput(columns[x], line);
    }
    PTERUN_UNROLLED for (int y = 0; y < 6; ++y) {
      PTERUN_UNROLLED for (int x = 0; x < 6; ++x) line[x] = columns[x][y];
      TransformInput(result, line);
      PTERUN_UNROLLED for (int x = 0; x < 6; ++x) {
        Store(result[x] * Splat(1 / (kWorth[y] * kWorth[x])), points + (y * 6 + x) * stride + i);
      }
    }
  }
}

// The taps are a polynomial, to be evaluated at the points. That is first done down their columns,
// where the first and the last point each just pick a tap.
class WeightRow {
 public:
  HWY_INLINE WeightRow(int row, int64_t tap_stride)
      : picks(row % 5 == 0),
        first_tap(row == 5 ? 6 * tap_stride : 0),
        tap_stride_(tap_stride),
        point_(Splat(kPoints[row % 5])) {}

  // Calls use(i, the row's point i).
  template <bool kPicks, typename Use>
  HWY_INLINE void Transform(const float* taps, const Use& use) const {
    Vector g[3];
    PTERUN_UNROLLED for (int x = 0; x < 3; ++x, taps += tap_stride_) {
      Forget(taps);
      g[x] = Load(taps);
      if constexpr (!kPicks) {
        const Vector upper =
            hn::MulAdd(Load(taps + 6 * tap_stride_), point_, Load(taps + 3 * tap_stride_));
        g[x] = hn::MulAdd(upper, point_, g[x]);
      }
    }
    use(0, g[0]);
    use(5, g[2]);
    const Vector even_a = Times(kAA, g[2], g[0]), even_b = Times(kBB, g[2], g[0]);
    use(1, Times(kA, g[1], even_a));
    use(2, hn::NegMulAdd(Splat(kA), g[1], even_a));
    use(3, Times(kB, g[1], even_b));
    use(4, hn::NegMulAdd(Splat(kB), g[1], even_b));
  }

  const bool picks;
  const int64_t first_tap;

 private:
  static constexpr float kPoints[] = {0, kA, -kA, kB, -kB};

  const int64_t tap_stride_;
  const Vector point_;
};

void WinogradWeights(float* points, int64_t stride, int row, const float* taps, int64_t tap_stride,
                     int64_t count) {
  const WeightRow weights(row, tap_stride);
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto store = [&](int point, Vector weight)
                           PTERUN_INLINE_LAMBDA { Store(weight, points + point * stride + i); };
    if (weights.picks) {
      weights.Transform<true>(taps + weights.first_tap + i, store);
    } else {
      weights.Transform<false>(taps + i, store);
    }
  }
}

constexpr int kFewTiles = Winograd::kFewTiles;
using FewInputs = float[6][kFewTiles][Winograd::kMostDepth];

// For one vector of columns.
template <bool kPicks>
HWY_NOINLINE void SumFewTiles(const Winograd::FewTiles& job, const FewInputs& inputs,
                              int64_t column) {
  const WeightRow weights(job.row, job.tap_stride);
  const int64_t width = job.width, fetched = column * job.depth * sizeof(float);
  const char *ahead = job.prefetch[0] + fetched, *half_ahead = job.prefetch[1] + fetched / 2;
  const float* taps = job.taps + weights.first_tap + column;
  Vector sums[6][kFewTiles];
  PTERUN_UNROLLED for (auto& point : sums) PTERUN_UNROLLED for (Vector& sum : point) sum = Splat(0);
  const float *input = inputs[0][0], *const end = input + job.depth;
  do {
    weights.Transform<kPicks>(taps, [&](int point, Vector weight) PTERUN_INLINE_LAMBDA {
      PTERUN_UNROLLED for (int tile = 0; tile < kFewTiles; ++tile) {
        const Vector x = Splat(input[(point * kFewTiles + tile) * Winograd::kMostDepth]);
        sums[point][tile] = hn::MulAdd(x, weight, sums[point][tile]);
      }
    });
    __builtin_prefetch(ahead += sizeof(Vector), 0, 2);
    __builtin_prefetch(half_ahead += sizeof(Vector) / 2, 0, 2);
    taps += width;
  } while (++input < end);
  PinAll(sums);
  PTERUN_UNROLLED for (int tile = 0; tile < kFewTiles; ++tile) {
    if (tile == job.tiles) break;
    float* to = job.sums + tile * width + column;
    PTERUN_UNROLLED for (int point = 0; point < 6; ++point, to += job.sum_stride) {
      Store(job.accumulates ? sums[point][tile] + Load(to) : sums[point][tile], to);
    }
  }
}

[[maybe_unused]] void WinogradFewTiles(const Winograd::FewTiles& job) {
  alignas(64) FewInputs inputs;  // At fixed distances, which need no registers.
  for (int point = 0; point < 6; ++point) {
    for (int64_t tile = 0; tile < kFewTiles; ++tile) {
      const float* const from =
          job.points + point * job.point_stride + std::min(tile, job.tiles - 1) * job.tile_stride;
      for (int64_t k = 0; k < job.depth; k += kLanes) {
        Store(Load(from + k, job.depth - k), inputs[point][tile] + k);
      }
    }
  }
  const auto sum = job.row % 5 == 0 ? SumFewTiles<true> : SumFewTiles<false>;
  for (int64_t column = 0; column < job.width; column += kLanes) sum(job, inputs, column);
}

HWY_INLINE void TransformOutput(Vector (&to)[4], const Vector (&m)[6]) {
  const Vector even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
  to[0] = m[0] + even_a + even_b;
  to[1] = Times(kA, odd_a, odd_b * Splat(kB));
  to[2] = Times(kAA, even_a, even_b * Splat(kBB));
  to[3] = Times(kAA * kA, odd_a, Times(kBB * kB, odd_b, m[5]));
}

bool WinogradOutput(const Winograd::Output& shared, const float* points, int64_t stride,
                    int64_t count) {
  const Winograd::Output output = shared;
  // By lane, summed over the vectors. Unlike a maximum, a sum keeps a NaN.
  Vector of_points = Splat(0), of_pixels[4][4];
  PTERUN_UNROLLED for (int i = 0; i < 16; ++i) of_pixels[i / 4][i % 4] = Splat(0);
  bool is_in_range = true;
  for (int64_t i = 0; i < count; i += kLanes) {
    Vector columns[6][4], line[6], result[4], magnitude = Splat(0);
    for (int x = 0; x < 6; ++x) {
      PTERUN_UNROLLED for (int y = 0; y < 6; ++y) line[y] = Load(points + (y * 6 + x) * stride + i);
      TransformOutput(columns[x], line);
      magnitude += (hn::Abs(line[0]) + hn::Abs(line[1])) + (hn::Abs(line[2]) + hn::Abs(line[3])) +
                   (hn::Abs(line[4]) + hn::Abs(line[5]));
    }
    const Vector factor = LoadOr(1, output.factors, i, count - i);
    const Vector bias = LoadOr(0, output.bias, i, count - i);
    is_in_range &= hn::AllTrue(kFloats, hn::Lt(magnitude, Splat(Winograd::kLargestPoints)));
    of_points = hn::MulAdd(magnitude, hn::Abs(factor), of_points);
    for (int y = 0; y < output.rows; ++y) {
      PTERUN_UNROLLED for (int x = 0; x < 6; ++x) line[x] = columns[x][y];
      TransformOutput(result, line);
      PTERUN_UNROLLED for (int x = 0; x < 4; ++x) {
        if (x >= output.columns) break;
        const int64_t at = y * output.row_stride + x * output.column_stride + i;
        of_pixels[y][x] = hn::MulAdd(hn::Abs(result[x]), hn::Abs(factor), of_pixels[y][x]);
        Vector sum = hn::MulAdd(result[x], factor, bias);
        if (output.residual) sum += Load(output.residual + at, count - i);
        Store(Clamp(sum, Splat(output.min), Splat(output.max)), output.corner + at, count - i);
      }
    }
  }
  if (!is_in_range || !hn::AllTrue(kFloats, hn::IsFinite(of_points))) return false;
  const Vector least = hn::MaxOfLanes(kFloats, of_points) * Splat(1 / output.widest_range);
  for (int y = 0; y < output.rows; ++y) {
    for (int x = 0; x < output.columns; ++x) {
      if (hn::AllTrue(kFloats, hn::Lt(of_pixels[y][x], least))) return false;
    }
  }
  return true;
}
