// What Reduction::Run() folds elements with.
#pragma once

#include <functional>

#include "kernels/engines/pivot.h"
#include "kernels/engines/summing.h"
#include "kernels/simd/loops.h"

namespace pterun {

// What elements of a working type accumulate in.
template <typename T>
using Wide = std::conditional_t<ComplexNumber<T>, Complex128, T>;

template <typename T>
struct SumFold {
  using Element = T;
  bool averages = false;
  Wide<T> sum = 0;

  void Add(const T* elements, int64_t count) {
    sum += SumOf<Wide<T>>(count, [=](int64_t i) { return Wide<T>(elements[i]); });
  }
  void Merge(const SumFold& later) { sum += later.sum; }
  T First(int64_t count) const {
    if constexpr (!std::integral<T>) {
      if (averages) return T(sum / double(count));
    }
    return T(sum);
  }
};

struct FloatSumFold : SumFold<double> {
  using Element = float;

  void Add(const float* elements, int64_t count) {
    double part;
    simd::ActiveLoops().rows.sum(&part, {elements, 1, count, 0});
    sum += part;
  }
};

struct SquaresFold : FloatSumFold {
  void Add(const float* elements, int64_t count) {
    double plain, squares;
    const double pivot = 0;
    simd::ActiveLoops().rows.distances(&plain, &squares, &pivot, {elements, 1, count, 0});
    sum += squares;
  }
};

template <typename T>
struct ProductFold {
  using Element = T;
  Wide<T> product = 1;

  void Add(const T* elements, int64_t count) {
    for (int64_t i = 0; i < count; ++i) product *= Wide<T>(elements[i]);
  }
  void Merge(const ProductFold& later) { product *= later.product; }
  T First(int64_t) const { return T(product); }
};

struct FloatProductFold : ProductFold<double> {
  using Element = float;

  void Add(const float* elements, int64_t count) {
    constexpr int64_t kChains = 32;
    if (const int64_t length = count / kChains) {
      double parts[kChains];
      simd::ActiveLoops().product_of_columns(parts, {elements, kChains, length, kChains});
      ProductFold::Add(parts, kChains);
    }
    for (int64_t i = count - count % kChains; i < count; ++i) product *= elements[i];
  }
};

// Whether any element is true, or whether all are.
template <bool kAll>
struct TruthFold {
  using Element = BoolByte;
  BoolByte has_exception = 0;

  void Add(const BoolByte* elements, int64_t count) {
    BoolByte seen = 0;
    for (int64_t i = 0; i < count; ++i) seen |= kAll ? elements[i] == 0 : elements[i];
    has_exception |= seen;
  }
  void Merge(const TruthFold& later) { has_exception |= later.has_exception; }
  BoolByte First(int64_t) const { return (has_exception != 0) != kAll; }
};

// Gives the variance and the mean. Deviations are taken from each run's own mean, so a large mean
// costs no precision.
template <typename T>
struct VarianceFold {
  using Element = T;
  double correction = 0;
  double seen = 0;
  Wide<T> pivot = 0;
  Wide<T> sum = 0;  // Of distances from the pivot.
  double squares = 0;

  void Add(const T* elements, int64_t count) {
    const Wide<T> from = Pivot(Wide<T>(elements[0]));
    const auto distance = [=](int64_t i) { return Wide<T>(elements[i]) - from; };
    const auto total = SumOf<Wide<T>>(count, distance);
    const Wide<T> mean = total / double(count);
    const auto square = [=](int64_t i) { return std::norm(distance(i) - mean); };
    Merge({0, double(count), from, total, SumOf<double>(count, square)});
  }
  void Merge(const VarianceFold& later) {
    if (seen == 0) pivot = later.pivot;
    const Wide<T> later_sum = later.sum + (later.pivot - pivot) * later.seen;
    if (seen > 0) {
      const double weight = seen * later.seen / (seen + later.seen);
      squares += std::norm(later_sum / later.seen - sum / seen) * weight;
    }
    seen += later.seen;
    sum += later_sum;
    squares += later.squares;
  }
  double First(int64_t) const {
    return seen == 0 ? NAN : squares / std::max(seen - correction, 0.0);
  }
  T Second(int64_t) const { return T(pivot + sum / seen); }
};

// The first NaN, or else the first element that no other beats; and its position.
template <typename T, typename Beats>
struct ExtremeFold {
  using Element = T;
  bool has_position = true;  // Or it need not be right.
  T best = 0;
  int64_t best_position = 0;
  int64_t seen = 0;

  void Offer(T x, int64_t position) {
    if (position == 0 || Beats()(x, best) || (x != x && best == best)) {
      best = x;
      best_position = position;
    }
  }
  void Add(const T* elements, int64_t count) {
    for (int64_t i = 0; i < count; ++i) Offer(elements[i], seen + i);
    seen += count;
  }
  void Merge(const ExtremeFold& later) {
    Offer(later.best, seen + later.best_position);
    seen += later.seen;
  }
  // The same, though this may have had no elements.
  void Append(const ExtremeFold& later) {
    if (seen > 0) return Merge(later);
    best = later.best, best_position = later.best_position, seen = later.seen;
  }
  T First(int64_t) const { return best; }
  int64_t Second(int64_t) const { return best_position; }
};

template <typename Beats>
struct IntegerExtremeFold : ExtremeFold<int64_t, Beats> {
  static int64_t BestOf(const int64_t* elements, int64_t count) {
    int64_t best = elements[0];
    for (int64_t i = 0; i < count; ++i) best = Beats()(elements[i], best) ? elements[i] : best;
    return best;
  }

  void Add(const int64_t* elements, int64_t count) {
    const int64_t best = OnWidestVectors<BestOf>(elements, count);
    const int64_t position =
        this->has_position ? std::find(elements, elements + count - 1, best) - elements : 0;
    this->Append({true, best, position, count});
  }
};

template <typename Beats>
simd::Reducers::Extreme ExtremeKernel(const simd::Reducers& reducers) {
  return std::same_as<Beats, std::greater<>> ? reducers.max : reducers.min;
}

template <typename Beats>
struct FloatExtremeFold : ExtremeFold<float, Beats> {
  void Add(const float* elements, int64_t count) {
    constexpr int64_t kPiece = 4096;  // Which the L1 cache still holds, to find the position.
    for (int64_t done = 0; done < count; done += kPiece) {
      float value;
      int32_t position = 0;
      const int64_t length = std::min(kPiece, count - done);
      ExtremeKernel<Beats>(simd::ActiveLoops().rows)(
          &value, this->has_position ? &position : nullptr, {elements + done, 1, length, 0});
      this->Append({true, value, position, length});
    }
  }
};

}  // namespace pterun
