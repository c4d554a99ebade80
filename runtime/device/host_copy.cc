#include "runtime/device/host_copy.h"

#include <cstring>

#include "runtime/support/short_rows.h"
#include "runtime/support/strided_loop.h"
#include "runtime/support/transpose.h"
#include "runtime/support/vector_targets.h"

namespace pterun {
namespace {

template <auto kLoop, typename... Arguments>
void OnWideVectors(Arguments... arguments) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return OnAvx2<kLoop>(arguments...);
#endif
  kLoop(arguments...);
}

template <typename Element>
void Fill(Element* to, Element value, int64_t count) {
  std::fill_n(to, count, value);
}

// `from` is the last of the elements in memory.
template <typename Element>
void Reverse(Element* to, const Element* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = from[-i];
}

template <typename Element, int kStep>
void Thin(Element* __restrict to, const Element* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = from[i * kStep];
}

template <typename Element>
void CopyRun(Element* to, const Element* from, const StridedLoop::Offsets& steps, int64_t count) {
  const int64_t to_step = steps[0], from_step = steps[1];
  if constexpr (sizeof(Element) == 4) {
    if (to_step == 1 && from_step >= 2 && from_step <= 4 && count > 8) {
      if (from_step == 2) return OnWideVectors<Thin<Element, 2>>(to, from, count);
      if (from_step == 3) return OnWideVectors<Thin<Element, 3>>(to, from, count);
      return OnWideVectors<Thin<Element, 4>>(to, from, count);
    }
  }
  if (to_step == 1 && from_step == 1) {
    std::memmove(to, from, count * sizeof(Element));
  } else if (to_step == 1 && from_step == 0) {
    OnWideVectors<Fill<Element>>(to, *from, count);
  } else if (to_step == 1 && from_step == -1) {
    OnWideVectors<Reverse<Element>>(to, from, count);
  } else {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) to[i * to_step] = from[i * from_step];
  }
}

// From the three planes of a colour image to its pixels.
template <typename Element>
void InterleaveThree(Element* to, const Element* from, int64_t plane_stride, int64_t pixels) {
  const Element *red = from, *green = red + plane_stride, *blue = green + plane_stride;
  int64_t i = 0;
  if constexpr (sizeof(Element) == 4) {
    typedef float Four __attribute__((vector_size(16)));
    for (; i + 4 <= pixels; i += 4) {
      Four r, g, b;
      std::memcpy(&r, red + i, sizeof(Four));
      std::memcpy(&g, green + i, sizeof(Four));
      std::memcpy(&b, blue + i, sizeof(Four));
      const Four rg = __builtin_shufflevector(r, g, 0, 2, 4, 6);
      const Four gb = __builtin_shufflevector(g, b, 1, 3, 5, 7);
      const Four br = __builtin_shufflevector(b, r, 0, 2, 5, 7);
      const Four mixed[] = {__builtin_shufflevector(rg, br, 0, 2, 4, 6),
                            __builtin_shufflevector(gb, rg, 0, 2, 5, 7),
                            __builtin_shufflevector(br, gb, 1, 3, 5, 7)};
      std::memcpy(to + 3 * i, mixed, sizeof(mixed));
    }
  }
  for (; i < pixels; ++i) to[3 * i] = red[i], to[3 * i + 1] = green[i], to[3 * i + 2] = blue[i];
}

// Where the innermost axes are all short, as in a batch of 3 x 3 matrices, one table of offsets
// serves for every block of them. Returns whether they are.
template <typename Element>
bool CopyInTinyBlocks(const Tensor& to, const Tensor& from) {
  constexpr int64_t kLargestBlock = 256, kFewestBlocks = 16;
  Tensor block = to, corners = to;
  int64_t size = 1;
  for (const int64_t axis : std::views::reverse(MemoryOrder(to))) {
    const bool fits = to.strides[axis] == size && size * to.sizes[axis] <= kLargestBlock;
    (fits ? corners : block).sizes[axis] = 1;
    if (fits) size *= to.sizes[axis];
  }
  if (size < 4 || Numel(corners) < kFewestBlocks) return false;
  int64_t offsets[kLargestBlock];
  const StridedLoop inner({&block, &from}), outer({&corners, &from});
  inner.Walk(0, size, [&](const StridedLoop::Offsets& at, int64_t length) {
    for (int64_t i = 0; i < length; ++i) offsets[at[0] + i] = at[1] + i * inner.steps()[1];
  });
  const auto copy = [&, size](const StridedLoop::Offsets& at, int64_t length) {
    for (int64_t n = 0; n < length; ++n) {
      Element* __restrict target = Data<Element>(to) + at[0] + n * outer.steps()[0];
      const Element* const source = Data<Element>(from) + at[1] + n * outer.steps()[1];
#pragma GCC unroll 4
      for (int64_t i = 0; i < size; ++i) target[i] = source[offsets[i]];
    }
  };
  outer.WalkInParallel(copy, size);
  return true;
}

template <typename Element>
void CopyElements(const Tensor& to, const Tensor& from) {
  constexpr int64_t kCachedElements = 2048;
  const StridedLoop loop({&to, &from});
  const auto copy_row = [&](const StridedLoop::Offsets& at, int64_t count) {
    CopyRun(Data<Element>(to) + at[0], Data<Element>(from) + at[1], loop.steps(), count);
  };
  const auto copy_column = [&](int64_t, const StridedLoop::Offsets& at, int64_t count) {
    CopyRun(Data<Element>(to) + at[0], Data<Element>(from) + at[1], loop.column_steps(), count);
  };
  const StridedLoop::Offsets& down = loop.column_steps();
  if (loop.HasRowsUpTo(kLongestShortRow / sizeof(Element)) && loop.steps()[0] == 1 &&
      (loop.steps()[1] == 0 || loop.steps()[1] == 1)) {
    return ParallelRanges(loop.count(), 1, [&](int64_t begin, int64_t end) {
      loop.WalkBlocks(begin, end, [&](const auto& at, int64_t length, int64_t rows) {
        OnWideVectors<CopyShortRows<Element>>(
            Data<Element>(to) + at[0], Data<Element>(from) + at[1],
            ShortRows{rows, length, down[0], down[1], loop.steps()[1] == 0});
      });
    });
  }
  if (!loop.HasShortRows() && loop.HasRowsUpTo(8) && CopyInTinyBlocks<Element>(to, from)) return;
  if (!loop.HasShortRows()) return loop.WalkInParallel(copy_row);
  if (loop.row_length() == 3 && loop.steps()[0] == 1 && down[0] == 3 && down[1] == 1) {
    return ParallelRanges(loop.count() / 3, 3, [&](int64_t begin, int64_t end) {
      loop.WalkColumns(3 * begin, 3 * end, [&](int64_t first, const auto& at, int64_t count) {
        if (first % 3 > 0) return;
        InterleaveThree(Data<Element>(to) + at[0], Data<Element>(from) + at[1], loop.steps()[1],
                        count);
      });
    });
  }
  ParallelRanges(loop.count(), 1, [&](int64_t begin, int64_t end) {
    for (; begin < end; begin += kCachedElements) {
      loop.WalkColumns(begin, std::min(begin + kCachedElements, end), copy_column);
    }
  });
}

constexpr int64_t kSide = 64;

#ifdef __x86_64__
// Reads whole cache lines. The last squares overlap those before them. Returns whether it could.
template <typename Element>
[[gnu::target("avx512bw")]] bool TransposeLines(Element* to, int64_t to_stride, const Element* from,
                                                int64_t from_stride, int64_t rows,
                                                int64_t columns) {
  constexpr int64_t kLine = 64 / sizeof(Element), kPage = 4096 / sizeof(Element);
  // Narrower elements move quickly only within 16 bytes.
  constexpr int64_t kWidth = sizeof(Element) >= 4 ? kLine : kLine / 4;
  const bool evicts = kWidth == kLine ? to_stride % kPage == 0 && from_stride % kPage == 0
                                      : to_stride % (kPage / 4) == 0;
  if (rows < kLine || columns < kWidth || evicts) return false;
  for (int64_t i = 0; i < rows; i += kLine) {
    for (int64_t j = 0; j < columns; j += kWidth) {
      const int64_t row = std::min(i, rows - kLine), column = std::min(j, columns - kWidth);
      TransposeSquares<kWidth>(to + row * to_stride + column, to_stride,
                               from + column * from_stride + row, from_stride,
                               std::make_index_sequence<kLine>());
    }
  }
  return true;
}
#endif

// Rows that lie a large power of two apart share a set of the cache, and would evict each other
// before they are whole. So narrow squares go through a buffer.
template <typename Element>
void CopySquare(Element* to, int64_t to_stride, const Element* from, int64_t from_stride,
                int64_t rows, int64_t columns) {
  constexpr int64_t kLine = 64 / sizeof(Element);
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bw") &&
      TransposeLines(to, to_stride, from, from_stride, rows, columns)) {
    return;
  }
#endif
  // The CPU does not foresee so many short runs.
  for (int64_t column = 0; from_stride > kLine && column < columns; ++column) {
    for (int64_t row = 0; row < rows; row += kLine) {
      __builtin_prefetch(from + column * from_stride + row, 0, 2);
    }
  }
  if (columns < kSide) return Transpose(to, to_stride, from, from_stride, rows, columns);
  alignas(64) Element square[kSide * kSide];
  Transpose(square, kSide, from, from_stride, rows, kSide);
  for (int64_t row = 0; row < rows; ++row) {
    std::memcpy(to + row * to_stride, square + row * kSide, kSide * sizeof(Element));
  }
}

// The columns are all the axes that `to` has inside `down`, in no order in `from`, as where an
// image is cut into small patches. Each square's columns are first put side by side.
template <typename Element>
bool CopyInGatheredSquares(const Tensor& to, const Tensor& from, int down) {
  constexpr int64_t kShortestSide = 16;
  const int64_t rows = to.sizes[down], columns = to.strides[down];
  Tensor to_columns = to, to_corners = to;
  for (int axis = 0; axis < to.rank; ++axis) {
    if (to.strides[axis] >= columns) to_columns.sizes[axis] = 1;
    if (to.strides[axis] <= columns) to_corners.sizes[axis] = 1;
  }
  if (std::min(rows, columns) < kShortestSide || Numel(to_columns) != columns ||
      !IsDense(to, MemoryOrder(to))) {
    return false;
  }
  const StridedLoop corners({&to_corners, &from}), across({&to_columns, &from});
  const int64_t wide = CeilDiv(columns, kSide);
  ParallelRanges(
      corners.count() * wide, rows * std::min(columns, kSide), [&](int64_t begin, int64_t end) {
        alignas(64) Element square[kSide * kSide];
        for (int64_t i = begin; i < end; ++i) {
          const int64_t column = i % wide * kSide, count = std::min(kSide, columns - column);
          StridedLoop::Offsets corner{};
          corners.Walk(i / wide, i / wide + 1, [&](const auto& at, int64_t) { corner = at; });
          for (int64_t row = 0; row < rows; row += kSide) {
            const int64_t length = std::min(kSide, rows - row);
            across.Walk(column, column + count, [&](const auto& at, int64_t run) {
              CopyShortRows(square + (at[0] - column) * kSide,
                            Data<Element>(from) + corner[1] + at[1] + row,
                            {run, length, kSide, across.steps()[1], false});
            });
            CopySquare(Data<Element>(to) + corner[0] + row * columns + column, columns, square,
                       kSide, length, count);
          }
        }
      });
  return true;
}

// Where the two have different axes innermost, squares of those axes use whole cache lines of both.
template <typename Element>
void CopyInSquaresIfTurned(const Tensor& to, const Tensor& from) {
  constexpr int64_t kShortestSide = 16 / sizeof(Element);
  if (to.rank < 2) return CopyElements<Element>(to, from);
  const auto dense_axis = [](const Tensor& tensor) {
    int axis = tensor.rank - 1;
    while (axis >= 0 && (tensor.strides[axis] != 1 || tensor.sizes[axis] < kShortestSide)) --axis;
    return axis;
  };
  const int across = dense_axis(to), down = dense_axis(from);
  if (down >= 0 && (across < 0 || (to.sizes[across] < 16 && from.strides[across] != 1)) &&
      CopyInGatheredSquares<Element>(to, from, down)) {
    return;
  }
  if (across < 0 || down < 0 || from.strides[across] == 1 || to.strides[down] == 1) {
    return CopyElements<Element>(to, from);
  }
  Tensor to_corners = to;
  const int64_t rows = std::exchange(to_corners.sizes[down], 1);
  const int64_t columns = std::exchange(to_corners.sizes[across], 1);
  if (rows * columns < kSide * kShortestSide) return CopyElements<Element>(to, from);
  const StridedLoop corners({&to_corners, &from});
  const int64_t tall = CeilDiv(rows, kSide), wide = CeilDiv(columns, kSide);
  const int64_t to_stride = to.strides[down], from_stride = from.strides[across];
  const int64_t cost = std::min(rows, kSide) * std::min(columns, kSide);
  ParallelRanges(corners.count() * tall * wide, cost, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      // The shorter side goes first, so that the longer is swept once.
      const int64_t plane = i / (tall * wide), square = i % (tall * wide);
      const int64_t row = (tall < wide ? square % tall : square / wide) * kSide;
      const int64_t column = (tall < wide ? square / tall : square % wide) * kSide;
      corners.Walk(plane, plane + 1, [&](const StridedLoop::Offsets& at, int64_t) {
        CopySquare(Data<Element>(to) + at[0] + row * to_stride + column, to_stride,
                   Data<Element>(from) + at[1] + column * from_stride + row, from_stride,
                   std::min(kSide, rows - row), std::min(kSide, columns - column));
      });
    }
  });
}

// An axis takes in those that go on from it in both tensors, as an image's lines do.
void JoinAxes(Tensor& to, Tensor& from) {
  for (int inner = to.rank - 1, outer = inner - 1; outer >= 0; --outer) {
    if (to.sizes[outer] == 1) continue;
    const int64_t size = to.sizes[inner];
    if (size > 1 && to.strides[outer] == size * to.strides[inner] &&
        from.strides[outer] == size * from.strides[inner]) {
      to.sizes[inner] = from.sizes[inner] = size * to.sizes[outer];
      to.sizes[outer] = from.sizes[outer] = 1;
    } else {
      inner = outer;
    }
  }
}

}  // namespace

void CopyTensor(const Tensor& target, const Tensor& source) {
  Tensor to = target, from = source;
  if (to.dtype != from.dtype || !SameShape(to, from)) {
    Throw(PTERUN_ERROR_EXECUTION, "cannot copy ", DTypeName(from.dtype), " ", Sizes(from), " to ",
          DTypeName(to.dtype), " ", Sizes(to));
  }
  if (Numel(to) == 0) return;
  JoinAxes(to, from);
  switch (ElementSize(to.dtype)) {
    case 1: return CopyInSquaresIfTurned<uint8_t>(to, from);
    case 2: return CopyInSquaresIfTurned<uint16_t>(to, from);
    case 4: return CopyInSquaresIfTurned<uint32_t>(to, from);
    case 8: return CopyInSquaresIfTurned<uint64_t>(to, from);
    default: return CopyElements<std::array<uint64_t, 2>>(to, from);
  }
}

}  // namespace pterun
