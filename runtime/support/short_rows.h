// Copies rows that are too short to pay for a call of memcpy each.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace pterun {

inline constexpr int64_t kLongestShortRow = 512;  // In bytes.

// Strides are in elements. Each row of `from` is dense, or is one element that `repeats`.
struct ShortRows {
  int64_t count;
  int64_t length;
  int64_t to_stride;
  int64_t from_stride;
  bool repeats;
};

// It moves kPiece elements at a time, and a row's last piece overlaps the one before it.
template <typename Element, int64_t kPiece = 32 / sizeof(Element)>
void CopyShortRows(Element* to, const Element* from, const ShortRows rows) {
  if constexpr (kPiece > 1) {
    if (rows.length < kPiece) return CopyShortRows<Element, kPiece / 2>(to, from, rows);
  }
  const int64_t last = rows.length - kPiece;
  const auto copy = [&](const auto& move) {
    for (int64_t row = 0; row < rows.count; ++row, to += rows.to_stride, from += rows.from_stride) {
      for (int64_t i = 0; i < last; i += kPiece) {
        asm("" : "+r"(i));  // Or the loop becomes that call.
        move(i);
      }
      move(last);
    }
  };
  if (rows.repeats) return copy([&](int64_t i) { std::fill_n(to + i, kPiece, Element(*from)); });
  copy([&](int64_t i) {
    Element piece[kPiece];
    std::memcpy(piece, from + i, sizeof(piece));
    std::memcpy(to + i, piece, sizeof(piece));
  });
}

}  // namespace pterun
