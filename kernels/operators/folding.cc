// Arithmetic on a convolution's constants, which the passes have done once, at load.

#include <cfloat>
#include <cmath>

#include "kernels/core/operator.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// An argument that is none, a number, or a tensor of one element or of one for each channel.
class PerChannel {
 public:
  PerChannel(Workspace& space, const Argument& argument, int64_t channels, double if_none)
      : number_(argument.kind() == PTERUN_KIND_TENSOR ? 0 : argument.number_or(if_none)) {
    if (argument.kind() != PTERUN_KIND_TENSOR) return;
    const Tensor& tensor = argument.tensor();
    step_ = Numel(tensor) != 1;
    if (step_ && Numel(tensor) != channels) {
      Fail("shape ", Sizes(tensor), " does not fit ", channels, " channels");
    }
    elements_ = Data<double>(space.Read(tensor, PTERUN_FLOAT64));
  }

  double operator[](int64_t channel) const {
    return elements_ ? elements_[channel * step_] : number_;
  }

 private:
  const double number_;
  const double* elements_ = nullptr;
  int64_t step_ = 0;
};

float* WriteFloats(Workspace& space, const Dims& sizes, size_t output) {
  return Data<float>(space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, sizes, {}, output));
}

void FoldScaling(Workspace& space) {
  const Call& call = space.call;
  const int64_t channels = call[0].integer();
  if (const Tensor* given = call[2].optional_tensor()) RequireShape(*given, {channels}, "the bias");
  const PerChannel old_factors(space, call[1], channels, 1), old_bias(space, call[2], channels, 0),
      weight(space, call[3], channels, 1), shift(space, call[4], channels, 0),
      mean(space, call[5], channels, 0), variance(space, call[6], channels, 1);
  const double epsilon = call[7].number_or(0);
  float *const factors = WriteFloats(space, {channels}, 0), *const bias =
                                                                WriteFloats(space, {channels}, 1);
  if (space.is_planning()) return;
  for (int64_t c = 0; c < channels; ++c) {
    const double factor = weight[c] / std::sqrt(variance[c] + epsilon);
    factors[c] = float(old_factors[c] * factor);
    bias[c] = float((old_bias[c] - mean[c]) * factor + shift[c]);
  }
}

// With three axes of taps. A signal's weight may have a second axis that its window lacks.
Dims InThreeAxes(Dims sizes, int rank) {
  if (rank == 3 && sizes.size() == 4 && sizes[3] == 1) sizes = DimSpan(sizes).first(3);
  if (sizes.size() != rank || rank < 3 || rank > 5 || CheckedProduct(sizes) == 0) {
    Fail("shape ", sizes, " is not that of a filter with ", rank, " axes");
  }
  while (sizes.size() < 5) sizes.insert(2, 1);
  return sizes;
}

// One of the convolutions that AddFilters() takes, in the middle of a window of these sizes.
class Branch {
 public:
  Branch(Workspace& space, size_t index, const Dims& sizes)
      : factors(space, space.call[1][index], sizes[0], 1),
        bias(space, space.call[2][index], sizes[0], 0),
        whole_(InThreeAxes(sizes, sizes.size())) {
    if (const Tensor* given = space.call[2][index].optional_tensor()) {
      RequireShape(*given, {sizes[0]}, "the bias");
    }
    const Tensor* const weight = space.call[0][index].optional_tensor();
    if (!weight) return;
    own_ = InThreeAxes(Sizes(*weight), sizes.size());
    for (int i = 0; i < own_.size(); ++i) {
      if (i < 2 ? own_[i] != whole_[i] : own_[i] > whole_[i]) {
        Fail("a weight of shape ", Sizes(*weight), " is no part of one of shape ", sizes);
      }
    }
    weights_ = Data<float>(space.Read(*weight, PTERUN_FLOAT32));
  }

  // To the [inputs, taps] of one output channel.
  void AddTo(double* sums, int64_t channel) const {
    const double factor = factors[channel];
    const auto place = [&](int64_t at, DimSpan tap) {
      for (int i = 2; i < 5; ++i) at = at * whole_[i] + (whole_[i] - own_[i]) / 2 + tap[i - 2];
      return at;
    };
    if (!weights_) {
      sums[place(channel % whole_[1], Dims{0, 0, 0})] += factor;
      return;
    }
    const float* from = weights_ + channel * (Product(own_) / own_[0]);
    for (int64_t input = 0; input < own_[1]; ++input) {
      for (int64_t z = 0; z < own_[2]; ++z) {
        for (int64_t y = 0; y < own_[3]; ++y) {
          double* const line = sums + place(input, std::array<int64_t, 3>{z, y, 0});
          for (int64_t x = 0; x < own_[4]; ++x) line[x] += factor * *from++;
        }
      }
    }
  }

  const PerChannel factors, bias;

 private:
  const Dims whole_;
  Dims own_ = Dims::Filled(5, 1);
  const float* weights_ = nullptr;
};

void AddFilters(Workspace& space) {
  const Dims sizes = space.call[3].dims();
  const int64_t channels = InThreeAxes(sizes, sizes.size())[0], length = Product(sizes) / channels;
  float *const weights = WriteFloats(space, sizes, 0),
               *const factors = WriteFloats(space, {channels}, 1),
               *const bias = WriteFloats(space, {channels}, 2);
  std::vector<Branch> branches;
  for (size_t i = 0; i < space.call[0].count(); ++i) branches.emplace_back(space, i, sizes);
  double* const sums = space.Take<double>(length);
  if (space.is_planning()) return;
  for (int64_t c = 0; c < channels; ++c) {
    std::fill_n(sums, length, 0.0);
    double total = 0, shift = 0;
    for (const Branch& branch : branches) {
      branch.AddTo(sums, c);
      total += std::abs(branch.factors[c]);
      shift += branch.bias[c];
    }
    // With this taken out, no sum is larger than some branch's. A power of two rounds nothing.
    int exponent = 0;
    std::frexp(std::max<double>(total, FLT_MIN), &exponent);
    factors[c] = std::ldexp(1.0f, exponent);
    bias[c] = float(shift);
    const double share = std::ldexp(1.0, -exponent);
    for (int64_t i = 0; i < length; ++i) weights[c * length + i] = float(sums[i] * share);
  }
}

constexpr Definition kOperators[] = {
    Declare<AddFilters>(fused::kAddFilters),
    Declare<FoldScaling>(fused::kFoldScaling),
};

}  // namespace

OperatorFamily folding_operators() { return kOperators; }

}  // namespace pterun
