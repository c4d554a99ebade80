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

// The taps are a polynomial, to be evaluated at the points.
void WinogradWeights(float* points, int64_t stride, int row, const float* taps, int64_t tap_stride,
                     int64_t count) {
  constexpr float kPoints[] = {0, kA, -kA, kB, -kB};
  const Vector point = Splat(kPoints[row % 5]);
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto tap = [&](int index)
                         PTERUN_INLINE_LAMBDA { return Load(taps + index * tap_stride + i); };
    Vector g[3];
    PTERUN_UNROLLED for (int x = 0; x < 3; ++x) {
      g[x] = row == 0   ? tap(x)
             : row == 5 ? tap(6 + x)
                        : hn::MulAdd(hn::MulAdd(tap(6 + x), point, tap(3 + x)), point, tap(x));
    }
    const Vector even_a = Times(kAA, g[2], g[0]), even_b = Times(kBB, g[2], g[0]);
    Store(g[0], points + i);
    Store(Times(kA, g[1], even_a), points + stride + i);
    Store(Times(-kA, g[1], even_a), points + 2 * stride + i);
    Store(Times(kB, g[1], even_b), points + 3 * stride + i);
    Store(Times(-kB, g[1], even_b), points + 4 * stride + i);
    Store(g[2], points + 5 * stride + i);
  }
}

HWY_INLINE void TransformOutput(Vector (&to)[4], const Vector (&m)[6]) {
  const Vector even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
  to[0] = m[0] + even_a + even_b;
  to[1] = Times(kA, odd_a, odd_b * Splat(kB));
  to[2] = Times(kAA, even_a, even_b * Splat(kBB));
  to[3] = Times(kAA * kA, odd_a, Times(kBB * kB, odd_b, m[5]));
}

// How far the 36 points' sum of magnitudes may exceed a pixel's largest channel. Errors stay within
// about 1e-5 of that channel, and few tiles of a photograph's activations go past it.
constexpr float kWidestRange = 128;
// Below this sum the output's transform cannot overflow.
constexpr float kLargestPoints = 1e37f;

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
    is_in_range &= hn::AllTrue(kFloats, hn::Lt(magnitude, Splat(kLargestPoints)));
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
  const Vector least = hn::MaxOfLanes(kFloats, of_points) * Splat(1 / kWidestRange);
  for (int y = 0; y < output.rows; ++y) {
    for (int x = 0; x < output.columns; ++x) {
      if (hn::AllTrue(kFloats, hn::Lt(of_pixels[y][x], least))) return false;
    }
  }
  return true;
}
