#pragma once

#include <cstdint>
#include <cstring>

namespace pterun {

// to[row * to_stride + column] = from[column * from_stride + row], for elements of four bytes.
template <typename T>
void Transpose(T* to, int64_t to_stride, const T* from, int64_t from_stride, int64_t rows,
               int64_t columns) {
  static_assert(sizeof(T) == 4);
  using Four [[gnu::vector_size(16)]] = uint32_t;
  const auto low = [](Four a, Four b) { return __builtin_shufflevector(a, b, 0, 4, 1, 5); };
  const auto high = [](Four a, Four b) { return __builtin_shufflevector(a, b, 2, 6, 3, 7); };
  const int64_t whole_rows = rows - rows % 4, whole_columns = columns - columns % 4;
  for (int64_t column = 0; column < whole_columns; column += 4) {
    for (int64_t row = 0; row < whole_rows; row += 4) {
      const auto load = [&](int i) {
        Four four;
        std::memcpy(&four, from + (column + i) * from_stride + row, sizeof(four));
        return four;
      };
      const auto store = [&](int i, Four four) {
        std::memcpy(to + (row + i) * to_stride + column, &four, sizeof(four));
      };
      const Four a = load(0), b = load(1), c = load(2), d = load(3);
      store(0, low(low(a, c), low(b, d)));
      store(1, high(low(a, c), low(b, d)));
      store(2, low(high(a, c), high(b, d)));
      store(3, high(high(a, c), high(b, d)));
    }
  }
  for (int64_t row = whole_columns == columns ? whole_rows : 0; row < rows; ++row) {
    for (int64_t column = row < whole_rows ? whole_columns : 0; column < columns; ++column) {
      to[row * to_stride + column] = from[column * from_stride + row];
    }
  }
}

}  // namespace pterun
