// Layer norm, group norm and batch norm.

#include <cmath>

#include "kernels/core/operator.h"
#include "kernels/engines/images.h"
#include "kernels/engines/joining.h"
#include "kernels/engines/moments.h"
#include "kernels/engines/pivot.h"
#include "kernels/engines/summing.h"
#include "kernels/simd/kernels.h"
#include "runtime/support/strided_loop.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// Outputs 1 and 2 of a norm. Their dtype is the file's choice: for half-precision inputs, eager
// PyTorch and the exporter do not always agree on it.
template <typename T>
struct Statistics {
  Statistics(Workspace& space, DType working, const Dims& sizes) {
    for (const size_t index : {1, 2}) {
      const DType dtype = space.call.output(index).dtype;
      (index == 1 ? means : inverse_deviations) =
          Data<T>(space.Write(dtype, working, sizes, {}, index));
    }
  }

  T* means;
  T* inverse_deviations;
};

void ScaleDoubles(double* to, const double* from, int64_t count, double centre, double factor,
                  double shift) {
  for (int64_t i = 0; i < count; ++i) to[i] = (from[i] - centre) * factor + shift;
}

void ApplyAffine(double* values, int64_t count, const double* scale, const double* shift) {
  for (int64_t i = 0; scale && i < count; ++i) values[i] *= scale[i];
  for (int64_t i = 0; shift && i < count; ++i) values[i] += shift[i];
}

void LayerNormRow(double* to, const double* from, int64_t count, const double* scale,
                  const double* shift, double epsilon, double* mean, double* inverse_deviation) {
  const double pivot = count > 0 ? Pivot(from[0]) : 0;
  const double sum = SumOf<double>(count, [=](int64_t i) { return from[i] - pivot; });
  const double centre = *mean = pivot + sum / double(count);
  const double squares =
      SumOf<double>(count, [=](int64_t i) { return (from[i] - centre) * (from[i] - centre); });
  const double factor = *inverse_deviation = 1 / std::sqrt(squares / double(count) + epsilon);
  OnWidestVectors<ScaleDoubles>(to, from, count, centre, factor, -0.0);
  OnWidestVectors<ApplyAffine>(to, count, scale, shift);
}

// (input, normalized shape, scale?, shift?, epsilon) -> (output, mean, 1 / deviation)
void LayerNorm(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const DType working = FloatWorkingType(input);
  const Dims normalized = call[1].dims();
  if (input.rank < normalized.size() || Dims(Sizes(input).last(normalized.size())) != normalized) {
    Fail("shape ", Sizes(input), " does not end in ", normalized);
  }
  const void* scale = space.ReadOptional(call[2], working, normalized, "the scale");
  const void* shift = space.ReadOptional(call[3], working, normalized, "the shift");
  const double epsilon = call[4].number();
  const Tensor from = space.Read(input, working);
  const Tensor to = space.Write(input.dtype, working, Sizes(input));
  const Dims rows = WithLastSizes(input, Dims::Filled(normalized.size(), 1));
  const int64_t length = Product(normalized);
  WithFloatType(working, [&]<typename T>(T) {
    const Statistics<T> statistics(space, working, rows);
    if (space.is_planning()) return;
    ParallelRanges(Product(rows), 2 * length, [&](int64_t begin, int64_t end) {
      const T *scales = static_cast<const T*>(scale), *shifts = static_cast<const T*>(shift);
      const auto [means, inverse_deviations] = statistics;
      if constexpr (std::same_as<T, float>) {
        simd::Active().layer_norm({Data<T>(to) + begin * length, Data<T>(from) + begin * length,
                                   end - begin, length, scales, shifts, float(epsilon),
                                   means + begin, inverse_deviations + begin});
      } else {
        for (int64_t row = begin; row < end; ++row) {
          LayerNormRow(Data<T>(to) + row * length, Data<T>(from) + row * length, length, scales,
                       shifts, epsilon, means + row, inverse_deviations + row);
        }
      }
      if (length == 0) std::fill(means + begin, means + end, T{});  // As PyTorch has it.
    });
  });
}

// The input and the output of a norm by images and channels, in the layout that is nearer to the
// input's, and the moments of each image's channels. Those are of `merged` channels each.
struct Channels {
  Channels(Workspace& space, const Tensor& input, DType working, int64_t may_merge = 1) {
    const int64_t images = input.sizes[0], channels = input.sizes[1];
    const int64_t pixels = Product(Sizes(input).subspan(2));
    const bool are_last = input.strides[1] == 1 && channels > 1;
    const Dims order = are_last ? ChannelsLast(input.rank) : Dims();
    from = space.Read(input, working, order);
    to = space.Write(input.dtype, working, Sizes(input), order);
    merged = are_last ? 1 : std::max<int64_t>(may_merge, 1);
    moments = MeasureLines(space, from,
                           are_last ? LineLayout{images, pixels, channels}
                                    : LineLayout{images * channels / merged, merged * pixels, 1});
  }

  Tensor from;
  Tensor to;
  const Moments* moments;
  int64_t merged;
};

// The scale and the shift of each channel: the call's arguments `first` and `first + 1`.
struct Affine {
  Affine(Workspace& space, size_t first, int64_t channels)
      : scales_(ReadVector(space, first, channels)),
        shifts_(ReadVector(space, first + 1, channels)) {}

  static const double* ReadVector(Workspace& space, size_t index, int64_t channels) {
    return static_cast<const double*>(
        space.ReadOptional(space.call[index], PTERUN_FLOAT64, {channels}, "a parameter"));
  }

  double scale(int64_t channel) const { return scales_ ? scales_[channel] : 1; }
  double shift(int64_t channel) const { return shifts_ ? shifts_[channel] : 0; }

 private:
  const double* scales_;
  const double* shifts_;
};

// The mean and the variance that a batch norm has recorded: arguments `first` and `first + 1`.
struct Recorded {
  Recorded(Workspace& space, size_t first, int64_t channels)
      : means(Affine::ReadVector(space, first, channels)),
        variances(Affine::ReadVector(space, first + 1, channels)) {
    for (const size_t index : {first, first + 1}) space.call[index].tensor();
  }

  const double* means;
  const double* variances;
};

// (x - centre) * factor + shift, with a table of the three numbers.
template <typename T>
class Normalizer {
 public:
  Normalizer(Workspace& space, int64_t entries)
      : centres_(space.Take<T>(entries)),
        factors_(space.Take<T>(entries)),
        shifts_(space.Take<T>(entries)) {}
  // On a dense table of three rows.
  explicit Normalizer(const Tensor& table)
      : centres_(Data<T>(table)),
        factors_(centres_ + table.sizes[1]),
        shifts_(factors_ + table.sizes[1]) {}

  void SetByRecord(const Affine& affine, const Recorded& recorded, int64_t channels,
                   double epsilon) const {
    for (int64_t c = 0; c < channels; ++c) {
      const double deviation = std::sqrt(recorded.variances[c] + epsilon);
      Set(c, recorded.means[c], affine.scale(c) / deviation, affine.shift(c));
    }
  }

  void Set(int64_t entry, double centre, double factor, double shift) const {
    centres_[entry] = T(centre);
    factors_[entry] = T(factor);
    // What rounding takes from the centre goes into the shift, or a large factor would magnify it.
    const double lost = (centre - T(centre)) * factor;
    shifts_[entry] = T(std::isfinite(lost) ? shift - lost : shift);
  }

  // The tensors are dense in one order, and may be the same. The strides lead from their first two
  // axes to an entry. The bounds are for float32 alone.
  void Apply(const Tensor& to, const Tensor& from, int64_t stride0, int64_t stride1,
             float min = -INFINITY, float max = INFINITY) const {
    const Tensor table = StridedTensor(nullptr, to.dtype, Sizes(to), Dims{stride0, stride1});
    const StridedLoop loop({&to, &table});
    const int64_t step = loop.steps()[1];
    if (step == 0 && loop.HasRowsUpTo(kShortRow)) return ApplyToShortRows(to, from, loop, min, max);
    loop.WalkInParallel([&](const StridedLoop::Offsets& at, int64_t length) {
      T* const y = Data<T>(to) + at[0];
      const T* const x = Data<T>(from) + at[0];
      const T *centre = centres_ + at[1], *factor = factors_ + at[1], *shift = shifts_ + at[1];
      if constexpr (std::same_as<T, float>) {
        const simd::Scaling scaling{centre, factor, shift, min, max};
        if (step == 0) return loops_.scale_alike(y, x, length, scaling);
        if (step == 1) return loops_.scale_rows(y, 0, {x, 1, length, 0}, scaling);
        for (int64_t i = 0; i < length; ++i) {
          loops_.scale_alike(y + i, x + i, 1, scaling.From(i * step));
        }
      } else {
        if (step == 0) return OnWidestVectors<ScaleDoubles>(y, x, length, *centre, *factor, *shift);
        for (int64_t i = 0; i < length; ++i) {
          y[i] = (x[i] - centre[i * step]) * factor[i * step] + shift[i * step];
        }
      }
    });
  }

 private:
  static constexpr int64_t kShortRow = 15;

  // Each has one entry.
  void ApplyToShortRows(const Tensor& to, const Tensor& from, const StridedLoop& loop, T min,
                        T max) const {
    const int64_t entry_step = loop.column_steps()[1];
    ParallelRanges(loop.count(), 1, [&](int64_t begin, int64_t end) {
      loop.WalkBlocks(
          begin, end, [&](const StridedLoop::Offsets& at, int64_t length, int64_t rows) {
            T* y = Data<T>(to) + at[0];
            const T* x = Data<T>(from) + at[0];
            for (int64_t row = 0, entry = at[1]; row < rows; ++row, entry += entry_step) {
              const T centre = centres_[entry], factor = factors_[entry], shift = shifts_[entry];
              for (int64_t i = 0; i < length; ++i) {
                asm("" : "+r"(i));  // Vectors would take longer to start.
                *y++ = std::min(std::max((*x++ - centre) * factor + shift, min), max);
              }
            }
          });
    });
  }

  const simd::Loops& loops_ = simd::ActiveLoops();
  T* const centres_;
  T* const factors_;
  T* const shifts_;
};

int64_t CountChannels(const Tensor& input) {
  if (input.rank < 2) Fail("shape ", Sizes(input), " has no axis of channels");
  return input.sizes[1];
}

// (input, scale?, shift?, images, channels, pixels, groups, epsilon)
//   -> (output, mean, 1 / deviation)
void GroupNorm(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const DType working = FloatWorkingType(input);
  const int64_t channels = CountChannels(input), images = input.sizes[0];
  const int64_t pixels = Product(Sizes(input).subspan(2)), groups = call[6].integer();
  const Dims stated{call[3].integer(), call[4].integer(), call[5].integer()};
  if (stated != Dims{images, channels, pixels} || groups < 1 || channels % groups != 0) {
    Fail("shape ", Sizes(input), " is not ", stated, " in ", groups, " groups");
  }
  const double epsilon = call[7].number();
  const Affine affine(space, 1, channels);
  const auto [from, to, moments, merged] = Channels(space, input, working, channels / groups);
  WithFloatType(working, [&]<typename T>(T) {
    const Statistics<T> statistics(space, working, {images, groups});
    const Normalizer<T> normalizer(space, images * channels);
    if (space.is_planning()) return;
    const int64_t size = channels / groups;
    for (int64_t group = 0; group < images * groups; ++group) {
      const auto [mean, variance] = Combine(moments + group * (size / merged), size / merged);
      const double inverse_deviation = 1 / std::sqrt(variance + epsilon);
      statistics.means[group] = size > 0 ? T(mean) : 0;
      statistics.inverse_deviations[group] = T(inverse_deviation);
      for (int64_t i = 0, c = group % groups * size; i < size; ++i, ++c) {
        normalizer.Set(group * size + i, mean, inverse_deviation * affine.scale(c),
                       affine.shift(c));
      }
    }
    normalizer.Apply(to, from, channels, 1);
  });
}

// The batch norms take (input, scale?, shift?, ...) and give (output, mean, 1 / deviation).

// Uses the recorded statistics, arguments 3 and 4. The last two outputs are empty.
void NormalizeByRecord(Workspace& space, double epsilon) {
  const Tensor& input = space.call[0].tensor();
  const DType working = FloatWorkingType(input);
  const int64_t channels = CountChannels(input);
  const Affine affine(space, 1, channels);
  const Recorded recorded(space, 3, channels);
  const Dims order = MemoryOrder(input);
  const Tensor from = space.Read(input, working, order);
  const Tensor to = space.Write(input.dtype, working, Sizes(input), order);
  WithFloatType(working, [&]<typename T>(T) {
    Statistics<T>(space, working, {0});
    const Normalizer<T> normalizer(space, channels);
    if (space.is_planning()) return;
    normalizer.SetByRecord(affine, recorded, channels, epsilon);
    normalizer.Apply(to, from, 0, 1);
  });
}

// Uses the batch's own statistics, and returns them.
const Moments* NormalizeByBatch(Workspace& space, double epsilon) {
  const Tensor& input = space.call[0].tensor();
  const DType working = FloatWorkingType(input);
  const int64_t channels = CountChannels(input);
  if (Numel(input) == 0) Fail("shape ", Sizes(input), " has no elements to take statistics of");
  const Affine affine(space, 1, channels);
  const auto [from, to, by_image, one] = Channels(space, input, working);
  Moments* const moments = space.Take<Moments>(channels);
  WithFloatType(working, [&]<typename T>(T) {
    const Statistics<T> statistics(space, working, {channels});
    const Normalizer<T> normalizer(space, channels);
    if (space.is_planning()) return;
    for (int64_t c = 0; c < channels; ++c) {
      const auto [mean, variance] = moments[c] = Combine(by_image + c, input.sizes[0], channels);
      const double inverse = variance == 0 && epsilon == 0 ? 0 : 1 / std::sqrt(variance + epsilon);
      statistics.means[c] = T(mean);
      statistics.inverse_deviations[c] = T(inverse);
      normalizer.Set(c, mean, inverse * affine.scale(c), affine.shift(c));
    }
    normalizer.Apply(to, from, 0, 1);
  });
  return moments;
}

// (..., mean, variance, momentum, epsilon)
void InferenceBatchNorm(Workspace& space) { NormalizeByRecord(space, space.call[6].number()); }

// (..., whether training, momentum, epsilon)
void UnrecordedBatchNorm(Workspace& space) {
  if (!space.call[3].boolean()) Fail("needs recorded statistics unless it is training");
  NormalizeByBatch(space, space.call[5].number());
}

// (..., mean, variance, whether training, momentum, epsilon). Training updates the record.
void BatchNorm(Workspace& space) {
  const Call& call = space.call;
  const double momentum = call[6].number(), epsilon = call[7].number();
  if (!call[5].boolean()) return NormalizeByRecord(space, epsilon);
  const Moments* moments = NormalizeByBatch(space, epsilon);
  const int64_t channels = CountChannels(call[0].tensor());
  const Recorded recorded(space, 3, channels);
  const Tensor means = space.Temporary(PTERUN_FLOAT64, Dims{channels});
  const Tensor variances = space.Temporary(PTERUN_FLOAT64, Dims{channels});
  if (space.is_planning()) return;
  const double count = double(Numel(call[0].tensor()) / channels);
  for (int64_t c = 0; c < channels; ++c) {
    const double unbiased = moments[c].variance * count / (count - 1);
    Data<double>(means)[c] = momentum * moments[c].mean + (1 - momentum) * recorded.means[c];
    Data<double>(variances)[c] = momentum * unbiased + (1 - momentum) * recorded.variances[c];
  }
  ConvertTensor(call[3].tensor(), means);
  ConvertTensor(call[4].tensor(), variances);
}

void BatchNormAsTable(Workspace& space) {
  const int64_t channels = Numel(space.call[2].tensor());
  const Affine affine(space, 0, channels);
  const Recorded recorded(space, 2, channels);
  const double epsilon = space.call[4].number();
  const Tensor table = space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, Dims{3, channels});
  if (!space.is_planning())
    Normalizer<float>(table).SetByRecord(affine, recorded, channels, epsilon);
}

void ScaleChannels(Workspace& space) {
  const Call& call = space.call;
  const Joining joining(call[0], 1);
  const Dims sizes = joining.sizes();
  if (sizes.size() < 2) Fail("shape ", sizes, " has no axis of channels");
  const int64_t channels = sizes[1];
  RequireShape(call[1].tensor(), {3, channels}, "the table");
  const Tensor table = space.Read(call[1].tensor(), PTERUN_FLOAT32);
  const float min = float(call[2].number_or(-INFINITY)), max = float(call[3].number_or(INFINITY));
  const Tensor output = space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, sizes, joining.order());
  if (space.is_planning() || Numel(output) == 0) return;
  const float* const rows = Data<float>(table);
  if (joining.RunScaled(output, {rows, rows + channels, rows + 2 * channels, min, max})) return;
  const Tensor& first = call[0][0].tensor();
  const bool is_whole =
      SameShape(first, output) && first.dtype == PTERUN_FLOAT32 && IsDense(first, joining.order());
  if (!is_whole) joining.Run(output);
  Normalizer<float>(table).Apply(output, is_whole ? first : output, 0, 1, min, max);
}

constexpr Definition kOperators[] = {
    DeclareOverwriting<UnrecordedBatchNorm>("aten::_native_batch_norm_legit.no_stats_out"),
    Declare<BatchNorm>("aten::_native_batch_norm_legit.out"),
    Declare<InferenceBatchNorm>("aten::_native_batch_norm_legit_no_training.out"),
    DeclareOverwriting<GroupNorm>("aten::native_group_norm.out"),
    DeclareOverwriting<LayerNorm>("aten::native_layer_norm.out"),
    Declare<BatchNormAsTable>(fused::kBatchNormAsTable),
    DeclareOverwriting<ScaleChannels>(fused::kScaleChannels),
};

}  // namespace

OperatorFamily normalization_operators() { return kOperators; }

}  // namespace pterun
