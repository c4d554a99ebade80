#pragma once

#include <cstdint>
#include <cstring>
#include <utility>

namespace pterun {

// A square with as many elements on a side as a vector holds. Each round moves one bit of a lane's
// number into the vector's number, and one the other way.
template <typename T, size_t... kLane>
[[gnu::always_inline]] inline void TransposeSquare(T* to, int64_t to_stride, const T* from,
                                                   int64_t from_stride,
                                                   std::index_sequence<kLane...>) {
  constexpr int kSide = sizeof...(kLane), kHalf = kSide / 2;
  typedef T Row __attribute__((vector_size(kSide * sizeof(T))));
  Row rows[kSide];
  (std::memcpy(&rows[kLane], from + kLane * from_stride, sizeof(Row)), ...);
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
    Row next[kSide];
#pragma GCC unroll 8
    for (int i = 0; i < kHalf; ++i) {
      const Row a = rows[i], b = rows[i + kHalf];
      next[2 * i] = __builtin_shufflevector(a, b, (kLane / 2 + kLane % 2 * kSide)...);
      next[2 * i + 1] = __builtin_shufflevector(a, b, (kHalf + kLane / 2 + kLane % 2 * kSide)...);
    }
    ((rows[kLane] = next[kLane]), ...);
  }
  (std::memcpy(to + kLane * to_stride, &rows[kLane], sizeof(Row)), ...);
}

// to[row * to_stride + column] = from[column * from_stride + row], for numbers of up to 8 bytes.
template <typename T>
void Transpose(T* to, int64_t to_stride, const T* from, int64_t from_stride, int64_t rows,
               int64_t columns) {
  constexpr int kSide = 16 / sizeof(T);
  const int64_t whole_rows = rows - rows % kSide, whole_columns = columns - columns % kSide;
  for (int64_t column = 0; column < whole_columns; column += kSide) {
    for (int64_t row = 0; row < whole_rows; row += kSide) {
      TransposeSquare(to + row * to_stride + column, to_stride, from + column * from_stride + row,
                      from_stride, std::make_index_sequence<kSide>());
    }
  }
  for (int64_t row = whole_columns == columns ? whole_rows : 0; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      to[row * to_stride + column] = from[column * from_stride + row];
    }
  }
}

}  // namespace pterun
