#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

namespace pterun {

// The squares that lie side by side in `kSide` vectors. Each round moves one bit of a lane's number
// into the vector's number, and one the other way.
template <int kSide, typename T, size_t... kLane>
[[gnu::always_inline]] inline void TransposeSquares(T* to, int64_t to_stride, const T* from,
                                                    int64_t from_stride,
                                                    std::index_sequence<kLane...>) {
  constexpr int kLanes = sizeof...(kLane), kHalf = kSide / 2;
  constexpr auto mixed = [](int lane) {
    return lane / kSide * kSide + lane % kSide / 2 + lane % 2 * kLanes;
  };
  typedef T Row __attribute__((vector_size(kLanes * sizeof(T))));
  Row rows[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) std::memcpy(&rows[i], from + i * from_stride, sizeof(Row));
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
    Row next[kSide];
#pragma GCC unroll 8
    for (int i = 0; i < kHalf; ++i) {
      const Row a = rows[i], b = rows[i + kHalf];
      next[2 * i] = __builtin_shufflevector(a, b, mixed(kLane)...);
      next[2 * i + 1] = __builtin_shufflevector(a, b, (kHalf + mixed(kLane))...);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) rows[i] = next[i];
  }
#pragma GCC unroll 64
  for (int i = 0; i < kLanes; ++i) {
    const auto* const row = reinterpret_cast<const char*>(&rows[i % kSide]);
    std::memcpy(to + i * to_stride, row + i / kSide * kSide * sizeof(T), kSide * sizeof(T));
  }
}

// to[row * to_stride + column] = from[column * from_stride + row], for numbers of up to 8 bytes.
template <typename T>
void Transpose(T* to, int64_t to_stride, const T* from, int64_t from_stride, int64_t rows,
               int64_t columns) {
  constexpr int kSide = 16 / sizeof(T);
  const int64_t whole_rows = rows - rows % kSide, whole_columns = columns - columns % kSide;
  for (int64_t column = 0; column < whole_columns; column += kSide) {
    for (int64_t row = 0; row < whole_rows; row += kSide) {
      TransposeSquares<kSide>(to + row * to_stride + column, to_stride,
                              from + column * from_stride + row, from_stride,
                              std::make_index_sequence<kSide>());
    }
  }
  for (int64_t row = whole_columns == columns ? whole_rows : 0; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      to[row * to_stride + column] = from[column * from_stride + row];
    }
  }
}

}  // namespace pterun
