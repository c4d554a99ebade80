#pragma once

#include <algorithm>
#include <cstdint>

namespace pterun {

struct Range {
  int64_t first;
  int64_t count;

  int64_t end() const { return first + count; }
};

// Piece number `index` of so many nearly equal ones.
inline Range PieceOf(int64_t size, int64_t pieces, int64_t index) {
  return {index * (size / pieces) + std::min(index, size % pieces),
          size / pieces + (index < size % pieces)};
}

}  // namespace pterun
