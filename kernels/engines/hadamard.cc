#include "kernels/engines/hadamard.h"

#include <array>
#include <bit>
#include <cmath>

#include "runtime/support/parallel.h"

namespace pterun {
namespace {

// Williamson's Hadamard matrix of order 28: four circulant blocks of order 7, in the pattern of a
// quaternion product.
constexpr auto kHadamard28 = [] {
  constexpr const char* kFirstRows[] = {"+------", "++----+", "+-+--+-", "+--++--"};
  constexpr const char* kBlockSigns[] = {"++++", "-+-+", "-++-", "--++"};
  std::array<std::array<int8_t, 28>, 28> matrix{};
  for (int row = 0; row < 28; ++row) {
    for (int column = 0; column < 28; ++column) {
      const char entry = kFirstRows[row / 7 ^ column / 7][(28 + column - row) % 7];
      matrix[row][column] = entry == kBlockSigns[row / 7][column / 7] ? 1 : -1;
    }
  }
  return matrix;
}();

int64_t PowerOfTwoIn(int64_t length) { return length % 28 == 0 ? length / 28 : length; }

// Multiplies the row, taken as [28, power], by kHadamard28 from the left.
template <typename T>
void MixParts(T* row, int64_t power) {
  constexpr int64_t kStrip = 32;
  const int64_t width = std::min(kStrip, power);
  for (T* strip = row; strip < row + power; strip += width) {
    T mixed[28][kStrip] = {};
    for (int to = 0; to < 28; ++to) {
      for (int from = 0; from < 28; ++from) {
        const T sign = kHadamard28[to][from];
        for (int64_t i = 0; i < width; ++i) mixed[to][i] += sign * strip[from * power + i];
      }
    }
    for (int to = 0; to < 28; ++to) std::copy_n(mixed[to], width, strip + to * power);
  }
}

template <typename T>
void Transform(T* row, int64_t length) {
  const int64_t power = PowerOfTwoIn(length);
  for (int64_t distance = 1; distance < power; distance *= 2) {
    for (T* low = row; low < row + length; low += 2 * distance) {
      for (int64_t i = 0; i < distance; ++i) {
        const T a = low[i], b = low[distance + i];
        low[i] = a + b;
        low[distance + i] = a - b;
      }
    }
  }
  const T factor = T(1 / std::sqrt(double(power)));
  for (int64_t i = 0; i < length; ++i) row[i] *= factor;
  if (length != power) MixParts(row, power);
}

}  // namespace

bool HasHadamardTransform(int64_t length) {
  return std::has_single_bit(uint64_t(PowerOfTwoIn(length)));
}

void HadamardTransform(const Tensor& rows, int64_t length) {
  ParallelRanges(Numel(rows) / length, 8 * length, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      if (rows.dtype == PTERUN_FLOAT64) {
        Transform(Data<double>(rows) + row * length, length);
      } else {
        Transform(Data<float>(rows) + row * length, length);
      }
    }
  });
}

}  // namespace pterun
