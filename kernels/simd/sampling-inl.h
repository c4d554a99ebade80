// Included by loops.cc, inside the namespace and target of one instruction set.

void Interpolate(float* to, const float* line, std::span<const Neighbours<float>> pixels,
                 int64_t stride, int64_t channels) {
  for (const Neighbours<float>& pixel : pixels) {
    const float *const first = line + pixel.first * stride, *const second =
                                                                line + pixel.second * stride;
    const Vector weight = Splat(pixel.weight), rest = Splat(1 - pixel.weight);
    ForEachBlock<1, kLanes>(channels, [&]<int>(int64_t i, int64_t count) PTERUN_INLINE_LAMBDA {
      Store(hn::MulAdd(weight, Load(second + i, count), rest * Load(first + i, count)), to + i,
            count);
    });
    to += channels;
  }
}

// A vector's worth of pixels that lie within two vectors takes two shuffles in each row.
void InterpolateRows(float* to, const Lines& shared, std::span<const Neighbours<float>> pixels) {
  const Lines rows = shared;
  const int64_t length = std::ssize(pixels);
  for (int64_t i = 0; i < length; i += kLanes) {
    const int64_t count = std::min<int64_t>(length - i, kLanes), first = pixels[i].first;
    const int64_t span = pixels[i + count - 1].second - first + 1;
    int32_t lanes[2][kLanes] = {};
    float weights[kLanes] = {};
    for (int64_t lane = 0; lane < count; ++lane) {
      const auto [left, right, weight] = pixels[i + lane];
      lanes[0][lane] = int32_t(left - first), lanes[1][lane] = int32_t(right - first);
      weights[lane] = weight;
    }
    const Vector weight = Load(weights), rest = Splat(1) - weight;
    const auto each_row = [&](const auto& pick) PTERUN_INLINE_LAMBDA {
      for (int64_t row = 0; row < rows.count; ++row) {
        const float* const from = rows.data + row * rows.stride + first;
        Store(hn::MulAdd(weight, pick(from, 1), rest * pick(from, 0)), to + row * length + i,
              count);
      }
    };
    const Integers sides[] = {hn::LoadU(kIntegers, lanes[0]), hn::LoadU(kIntegers, lanes[1])};
    if (span > 2 * kLanes) {
      each_row([&](const float* from, int side)
                   PTERUN_INLINE_LAMBDA { return hn::GatherIndex(kFloats, from, sides[side]); });
      continue;
    }
    each_row([&](const float* from, int side) PTERUN_INLINE_LAMBDA {
      return PickFromSpan(from, span, hn::IndicesFromVec(kFloats, sides[side]));
    });
  }
}

// The two pixels around each of a vector of positions along one axis.
struct Surroundings {
  HWY_INLINE Surroundings(Vector coordinates, int64_t size, const ImageSampling& job) {
    const Vector shifted = coordinates + Splat(1), last = Splat(float(size - 1));
    Vector position = job.aligns_corners
                          ? shifted * (last * Splat(0.5f))
                          : hn::MulAdd(shifted, Splat(float(size) / 2), Splat(-0.5f));
    Pin(position.raw);  // Or the product might join the subtraction below, and round less.
    if (job.reflects) {
      const Vector edge = Splat(job.aligns_corners ? 0 : -0.5f);
      const Vector period = Splat(2 * float(size - job.aligns_corners));
      const Vector distance = hn::Abs(position - edge);
      const Vector phase = hn::Abs(hn::NegMulAdd(hn::Floor(distance / period), period, distance));
      position = hn::Min(phase, period - phase) + edge;
    }
    if (job.stays_inside) {
      position = hn::IfThenElseZero(hn::Gt(position, Splat(0)), hn::Min(position, last));
    }
    const Vector left = job.takes_nearest ? hn::Round(position) : hn::Floor(position);
    weights[1] = job.takes_nearest ? Splat(0) : position - left;
    weights[0] = Splat(1) - weights[1];
    PTERUN_UNROLLED for (int i = 0; i < 2; ++i) {
      const Vector at = job.takes_nearest && i > 0 ? Splat(-1) : left + Splat(float(i));
      are_inside[i] = hn::And(hn::Ge(at, Splat(0)), hn::Le(at, last));
      pixels[i] = hn::ConvertTo(kIntegers, hn::IfThenElseZero(are_inside[i], at));
    }
  }

  Vector weights[2];
  Integers pixels[2];  // 0 outside the image.
  hn::Mask<Floats> are_inside[2];
};

[[maybe_unused]] void SampleBilinearly(const ImageSampling& shared) {
  const ImageSampling job = shared;
  for (int64_t first = 0; first < job.count; first += kLanes) {
    const int64_t count = std::min<int64_t>(job.count - first, kLanes);
    const float* const pairs = job.points + 2 * first;
    const Vector low = Load(pairs, 2 * count);
    const Vector high = 2 * count > kLanes ? Load(pairs + kLanes, 2 * count - kLanes) : Splat(0);
    const Surroundings x(hn::ConcatEven(kFloats, high, low), job.width, job);
    const Surroundings y(hn::ConcatOdd(kFloats, high, low), job.height, job);
    // A point that is not finite has NaN for weights, which shows even outside the image.
    Vector sum = y.weights[0] * x.weights[0] * Splat(0);
    float starts[kLanes], weights[4][kLanes];
    int32_t pixels[4][kLanes];  // -1 outside the image.
    Store(sum, starts);
    PTERUN_UNROLLED for (int tap = 0; tap < 4; ++tap) {
      const auto is_inside = hn::And(y.are_inside[tap / 2], x.are_inside[tap % 2]);
      const Integers pixel =
          y.pixels[tap / 2] * hn::Set(kIntegers, int32_t(job.width)) + x.pixels[tap % 2];
      const Vector weight = y.weights[tap / 2] * x.weights[tap % 2];
      if (job.channels == 1) {
        const Vector value = hn::GatherIndex(kFloats, job.image, pixel);
        sum = hn::IfThenElse(is_inside, hn::MulAdd(weight, value, sum), sum);
      }
      Store(weight, weights[tap]);
      hn::StoreU(
          hn::IfThenElse(hn::RebindMask(kIntegers, is_inside), pixel, hn::Set(kIntegers, -1)),
          kIntegers, pixels[tap]);
    }
    if (job.channels == 1) Store(sum, job.to + first, count);
    for (int64_t i = 0; job.channels > 1 && i < count; ++i) {
      ForEachBlock<2, kLanes>(job.channels, [&]<int kVectors>(int64_t at,
                                                              int64_t lanes) PTERUN_INLINE_LAMBDA {
        Vector sums[kVectors];
        PTERUN_EACH sums[v] = Splat(starts[i]);
        PTERUN_UNROLLED for (int tap = 0; tap < 4; ++tap) {
          if (pixels[tap][i] < 0) continue;
          const float* const from = job.image + pixels[tap][i] * job.channels + at;
          PTERUN_EACH {
            sums[v] = hn::MulAdd(Splat(weights[tap][i]), Load(from + v * kLanes, lanes), sums[v]);
          }
        }
        PTERUN_EACH Store(sums[v], job.to + (first + i) * job.channels + at + v * kLanes, lanes);
      });
    }
  }
}

// The four pixels around each of a vector of positions along one axis, weighed by Keys' kernel.
struct CubicTaps {
  HWY_INLINE CubicTaps(Wide coordinates, int64_t size, const ImageSampling& job) {
    const Wide one = SplatWide(1), two = SplatWide(2), last = SplatWide(double(size - 1));
    const Wide position =
        job.aligns_corners
            ? (coordinates + one) * (last * SplatWide(0.5))
            : hn::MulAdd(coordinates + one, SplatWide(double(size) / 2), SplatWide(-0.5));
    const Wide left = hn::Floor(position), t = position - left;
    const auto inner = [&](Wide d) PTERUN_INLINE_LAMBDA {
      return (SplatWide(1.25) * d - SplatWide(2.25)) * d * d + one;
    };
    const auto outer = [&](Wide d) PTERUN_INLINE_LAMBDA {
      return SplatWide(-0.75) * (d - one) * (d - two) * (d - two);
    };
    weights[0] = outer(t + one), weights[1] = inner(t);
    weights[2] = inner(one - t), weights[3] = outer(two - t);
    PTERUN_UNROLLED for (int i = 0; i < 4; ++i) {
      Wide at = left + SplatWide(i - 1);
      if (job.reflects && size > 1) {
        const Wide edge = SplatWide(job.aligns_corners ? 0 : -0.5);
        const Wide period = SplatWide(2 * double(size - job.aligns_corners));
        const Wide distance = hn::Abs(at - edge);
        const Wide phase = hn::Abs(hn::NegMulAdd(hn::Floor(distance / period), period, distance));
        at = hn::Min(phase, period - phase) + edge;
      }
      if (job.stays_inside) at = hn::IfThenElseZero(hn::Gt(at, SplatWide(0)), hn::Min(at, last));
      are_inside[i] = hn::And(hn::Ge(at, SplatWide(0)), hn::Le(at, last));
      pixels[i] = hn::IfThenElseZero(are_inside[i], at);
    }
  }

  Wide weights[4];
  Wide pixels[4];  // 0 outside the image.
  hn::Mask<Doubles> are_inside[4];
};

void SampleBicubically(const ImageSampling& shared) {
  constexpr int kTaps = 16;
  constexpr hn::Rebind<int32_t, Doubles> kHalfIntegers;
  const ImageSampling job = shared;
  for (int64_t first = 0; first < job.count; first += kWideLanes) {
    const int64_t count = std::min<int64_t>(job.count - first, kWideLanes);
    const Vector pairs = Load(job.points + 2 * first, 2 * count);
    const CubicTaps x(hn::PromoteEvenTo(kDoubles, pairs), job.width, job);
    const CubicTaps y(hn::PromoteOddTo(kDoubles, pairs), job.height, job);
    double starts[kWideLanes], weights[kTaps][kWideLanes];
    int32_t pixels[kTaps][kWideLanes];  // -1 outside the image.
    // A point that is not finite has NaN for weights, which shows even outside the image.
    Store(y.weights[0] * x.weights[0] * SplatWide(0), starts, kWideLanes);
    PTERUN_UNROLLED for (int tap = 0; tap < kTaps; ++tap) {
      const int row = tap / 4, column = tap % 4;
      const Wide pixel = hn::IfThenElse(
          hn::And(y.are_inside[row], x.are_inside[column]),
          hn::MulAdd(y.pixels[row], SplatWide(double(job.width)), x.pixels[column]), SplatWide(-1));
      hn::StoreU(hn::DemoteTo(kHalfIntegers, pixel), kHalfIntegers, pixels[tap]);
      Store(y.weights[row] * x.weights[column], weights[tap], kWideLanes);
    }
    for (int64_t i = 0; i < count; ++i) {
      float* const to = job.to + (first + i) * job.channels;
      ForEachBlock<4, kWideLanes>(
          job.channels, [&]<int kVectors>(int64_t at, int64_t lanes) PTERUN_INLINE_LAMBDA {
            Wide sums[kVectors];
            PTERUN_EACH sums[v] = SplatWide(starts[i]);
            PTERUN_UNROLLED for (int tap = 0; tap < kTaps; ++tap) {
              if (pixels[tap][i] < 0) continue;
              const float* const from = job.image + pixels[tap][i] * job.channels + at;
              PTERUN_EACH {
                sums[v] = hn::MulAdd(SplatWide(weights[tap][i]),
                                     LoadWide(from + v * kWideLanes, lanes), sums[v]);
              }
            }
            PTERUN_EACH Store(sums[v], to + at + v * kWideLanes, lanes);
          });
    }
  }
}
