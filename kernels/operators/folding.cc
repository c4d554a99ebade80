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

// One of the convolutions that AddFilters() takes, in the middle of a window of these sizes.
class Branch {
 public:
  Branch(Workspace& space, size_t index, const Dims& sizes)
      : factors(space, space.call[1][index], sizes[0], 1),
        bias(space, space.call[2][index], sizes[0], 0),
        inputs_(sizes[1]),
        all_taps_(Product(DimSpan(sizes).subspan(2))) {
    if (const Tensor* given = space.call[2][index].optional_tensor()) {
      RequireShape(*given, {sizes[0]}, "the bias");
    }
    const Tensor* const weight = space.call[0][index].optional_tensor();
    Dims own = Dims::Filled(sizes.size(), 1);
    if (weight) {
      own = Sizes(*weight);
      bool fits = own.size() == sizes.size() && own[0] == sizes[0] && own[1] == sizes[1];
      for (int i = 2; fits && i < own.size(); ++i) fits = own[i] <= sizes[i];
      if (!fits) Fail("a weight of shape ", own, " is no part of one of shape ", sizes);
      weights_ = Data<float>(space.Read(*weight, PTERUN_FLOAT32));
    }
    places_.resize(Product(DimSpan(own).subspan(2)));
    for (int64_t tap = 0; tap < std::ssize(places_); ++tap) {
      for (int64_t i = own.size() - 1, rest = tap, step = 1; i >= 2;
           rest /= own[i], step *= sizes[i--]) {
        places_[tap] += (rest % own[i] + (sizes[i] - own[i]) / 2) * step;
      }
    }
  }

  // To the [inputs, taps] of one output channel.
  void AddTo(double* sums, int64_t channel) const {
    const double factor = factors[channel];
    if (!weights_) {
      sums[channel % inputs_ * all_taps_ + places_[0]] += factor;
      return;
    }
    const float* from = weights_ + channel * inputs_ * std::ssize(places_);
    for (int64_t input = 0; input < inputs_; ++input, sums += all_taps_) {
      for (const int64_t place : places_) sums[place] += factor * *from++;
    }
  }

  const PerChannel factors, bias;

 private:
  const int64_t inputs_, all_taps_;
  const float* weights_ = nullptr;
  std::vector<int64_t> places_;  // Of each of its taps, in the whole window.
};

void AddFilters(Workspace& space) {
  const Dims sizes = space.call[3].dims();
  if (sizes.size() < 3 || CheckedProduct(sizes) == 0) Fail("shape ", sizes, " is not a filter's");
  const int64_t channels = sizes[0], length = Product(sizes) / channels;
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
