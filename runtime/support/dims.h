#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <span>

#include "runtime/support/error.h"
#include "runtime/support/limits.h"

namespace pterun {

using DimSpan = std::span<const int64_t>;

// Sizes, strides or axes: a vector of at most PTERUN_MAX_RANK that never allocates.
class Dims {
 public:
  Dims() = default;
  Dims(DimSpan values) {
    for (const int64_t value : values) push_back(value);
  }
  Dims(std::initializer_list<int64_t> values) : Dims(DimSpan(values.begin(), values.size())) {}

  static Dims Filled(int count, int64_t value) {
    Dims dims;
    while (dims.size() < count) dims.push_back(value);
    return dims;
  }
  static Dims Iota(int count) {
    Dims dims;
    while (dims.size() < count) dims.push_back(dims.size());
    return dims;
  }

  int size() const { return size_; }
  bool empty() const { return size_ == 0; }
  int64_t* data() { return values_; }
  const int64_t* data() const { return values_; }
  int64_t* begin() { return values_; }
  int64_t* end() { return values_ + size_; }
  const int64_t* begin() const { return values_; }
  const int64_t* end() const { return values_ + size_; }
  int64_t& operator[](int64_t index) { return values_[index]; }
  int64_t operator[](int64_t index) const { return values_[index]; }

  void push_back(int64_t value) {
    if (size_ == PTERUN_MAX_RANK) {
      Throw(PTERUN_ERROR_LIMIT, "a tensor may have at most ", PTERUN_MAX_RANK,
            " axes, a limit that cannot be raised");
    }
    values_[size_++] = value;
  }
  void insert(int index, int64_t value) {
    push_back(value);
    std::rotate(begin() + index, end() - 1, end());
  }
  void erase(int index) {
    std::rotate(begin() + index, begin() + index + 1, end());
    --size_;
  }

 private:
  int64_t values_[PTERUN_MAX_RANK] = {};
  int size_ = 0;
};

inline bool operator==(const Dims& a, const Dims& b) { return std::ranges::equal(a, b); }

// For sizes that CheckedProduct() has accepted.
inline int64_t Product(DimSpan sizes) {
  int64_t product = 1;
  for (const int64_t size : sizes) product *= size;
  return product;
}

// Zeros are left out of the check, so that no product of some of the sizes can overflow either.
inline int64_t CheckedProduct(DimSpan sizes) {
  int64_t product = 1;
  for (const int64_t size : sizes) {
    if (size < 0) Throw(PTERUN_ERROR_EXECUTION, "shape ", sizes, " has a negative size");
    if (size > kMaxBytes ||
        (size > 0 && (__builtin_mul_overflow(product, size, &product) || product > kMaxBytes))) {
      Throw(PTERUN_ERROR_LIMIT, "shape ", sizes, " is past the limit of ", kMaxBytes >> 40,
            " TiB, which cannot be raised");
    }
  }
  return Product(sizes);
}

inline bool IsPermutation(DimSpan axes) {
  uint32_t seen = 0;
  for (const int64_t axis : axes) {
    if (axis < 0 || axis >= std::ssize(axes) || (seen >> axis & 1)) return false;
    seen |= 1u << axis;
  }
  return true;
}

constexpr int64_t CeilDiv(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t RoundUp(int64_t value, int64_t unit) { return CeilDiv(value, unit) * unit; }

}  // namespace pterun
