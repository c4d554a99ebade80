// Included by loops.cc, inside the namespace and target of one instruction set.
//
// Toom-Cook at three numbers, their negatives and infinity. Among short binary fractions these lose
// the least precision: by the norms of the transforms, about four times what a direct sum does.

constexpr float kRoots[] = {0.25f, 0.875f, 1.75f};
constexpr float SquareOfRoot(int i) { return kRoots[i % 3] * kRoots[i % 3]; }

HWY_INLINE Vector AddTimes(Vector addend, float factor, Vector x) {
  return hn::MulAdd(Splat(factor), x, addend);
}

// Each point takes the polynomial whose roots are the other points.
HWY_INLINE void StoreSignalPoints(float* to, int64_t stride, const Vector (&x)[7], int64_t count) {
  PTERUN_UNROLLED for (int i = 0; i < 3; ++i) {
    const float q = SquareOfRoot(i + 1), r = SquareOfRoot(i + 2);
    const Vector even = AddTimes(AddTimes(x[4], -q - r, x[2]), q * r, x[0]);
    const Vector odd = AddTimes(AddTimes(x[5], -q - r, x[3]), q * r, x[1]);
    Store(AddTimes(odd, kRoots[i], even), to + 2 * i * stride, count);
    Store(hn::MulSub(Splat(kRoots[i]), even, odd), to + (2 * i + 1) * stride, count);
  }
  constexpr float p = SquareOfRoot(0), q = SquareOfRoot(1), r = SquareOfRoot(2);
  const Vector upper = AddTimes(AddTimes(x[6], -p - q - r, x[4]), p * q + q * r + r * p, x[2]);
  Store(AddTimes(upper, -p * q * r, x[0]), to + 6 * stride, count);
}

void SignalInput(const SignalWinograd::Points& shared, const SignalWinograd::Pixels& given) {
  const SignalWinograd::Points points = shared;
  const SignalWinograd::Pixels pixels = given;
  for (int64_t tile = 0; tile < points.tiles; ++tile) {
    const int64_t first = SignalWinograd::kSide * tile;
    const auto transform = [&](bool is_inside) PTERUN_INLINE_LAMBDA {
      ForEachBlock<1, kLanes>(
          points.channels, [&]<int>(int64_t at, int64_t count) PTERUN_INLINE_LAMBDA {
            Vector x[7];
            PTERUN_UNROLLED for (int i = 0; i < 7; ++i) {
              const int64_t pixel = first + i;
              x[i] = is_inside || (pixel >= pixels.begin && pixel < pixels.end)
                         ? Load(pixels.data + (pixels.offset + pixel * pixels.step + at), count)
                         : Splat(0);
            }
            StoreSignalPoints(points.data + tile * points.channels + at, points.stride, x, count);
          });
    };
    if (first >= pixels.begin && first + 7 <= pixels.end) {
      transform(true);
    } else {
      transform(false);
    }
  }
}

// The taps are a polynomial. Its value at the point is divided by that of the input's polynomial.
void SignalWeights(float* to, int point, const float* taps, int64_t tap_count, int64_t tap_stride,
                   int64_t count) {
  Vector factors[4];
  const float* rows[4];
  const int i = point / 2 % 3;
  const double root = kRoots[i], square = root * root;
  double power = 1 / (2 * root * (square - SquareOfRoot(i + 1)) * (square - SquareOfRoot(i + 2)));
  for (int tap = 0; tap < 4; ++tap, power *= point % 2 ? -root : root) {
    factors[tap] = Splat(tap >= tap_count ? 0 : point < 6 ? float(power) : tap == 3);
    rows[tap] = taps + std::min<int64_t>(tap, tap_count - 1) * tap_stride;
  }
  for (int64_t at = 0; at < count; at += kLanes) {
    Vector sum = Load(rows[3] + at) * factors[3];
    PTERUN_UNROLLED for (int tap = 0; tap < 3; ++tap) {
      sum = hn::MulAdd(Load(rows[tap] + at), factors[tap], sum);
    }
    Store(sum, to + at);
  }
}

// Gives the sum of the points' magnitudes, each times the most that a pixel takes of it.
HWY_INLINE Vector SumSignalPoints(Vector (&to)[4], const float* sums, int64_t stride) {
  to[3] = Load(sums + 6 * stride);
  Vector magnitude = hn::Abs(to[3]);
  PTERUN_UNROLLED for (int i = 0; i < 3; ++i) {
    const Vector plus = Load(sums + 2 * i * stride), minus = Load(sums + (2 * i + 1) * stride);
    const Vector even = plus + minus, odd = plus - minus;
    const float root = kRoots[i], cube = root * root * root;
    to[0] = i ? to[0] + even : even;
    to[1] = i ? AddTimes(to[1], root, odd) : odd * Splat(root);
    to[2] = i ? AddTimes(to[2], root * root, even) : even * Splat(root * root);
    to[3] = AddTimes(to[3], cube, odd);
    magnitude = AddTimes(magnitude, std::max(cube, 1.0f), hn::Abs(plus) + hn::Abs(minus));
  }
  return magnitude;
}

uint64_t SignalOutput(const Winograd::Output& shared, const SignalWinograd::Points& given,
                      int64_t columns) {
  const Winograd::Output output = shared;
  const SignalWinograd::Points sums = given;
  uint64_t refused = 0;
  for (int64_t tile = 0; tile < sums.tiles; ++tile) {
    const int64_t first = SignalWinograd::kSide * tile, pixels = output.columns - first;
    // By lane, summed over the vectors. Unlike a maximum, a sum keeps a NaN.
    Vector of_points = Splat(0), largest = Splat(0), of_pixels[4];
    PTERUN_UNROLLED for (Vector& each : of_pixels) each = Splat(0);
    ForEachBlock<1, kLanes>(columns, [&]<int>(int64_t i, int64_t count) PTERUN_INLINE_LAMBDA {
      Vector results[4];
      const Vector magnitude =
          SumSignalPoints(results, sums.data + tile * sums.channels + i, sums.stride);
      const Vector factor = LoadOr(1, output.factors, i, count);
      const Vector bias = LoadOr(0, output.bias, i, count);
      largest += magnitude;
      of_points = hn::MulAdd(magnitude, hn::Abs(factor), of_points);
      PTERUN_UNROLLED for (int x = 0; x < 4; ++x) {
        if (x >= pixels) break;
        const int64_t at = (first + x) * output.column_stride + i;
        of_pixels[x] = hn::MulAdd(hn::Abs(results[x]), hn::Abs(factor), of_pixels[x]);
        Vector sum = hn::MulAdd(results[x], factor, bias);
        if (output.residual) sum += Load(output.residual + at, count);
        Store(Clamp(sum, Splat(output.min), Splat(output.max)), output.corner + at, count);
      }
    });
    const Vector least = hn::MaxOfLanes(kFloats, of_points) * Splat(1 / output.widest_range);
    bool is_good =
        hn::AllTrue(kFloats, hn::Lt(largest + of_points, Splat(Winograd::kLargestPoints)));
    PTERUN_UNROLLED for (int x = 0; x < 4; ++x) {
      is_good &= x >= pixels || !hn::AllTrue(kFloats, hn::Lt(of_pixels[x], least));
    }
    refused |= uint64_t{!is_good} << tile;
  }
  return refused;
}
