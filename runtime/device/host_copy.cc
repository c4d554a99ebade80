#include "runtime/device/host_copy.h"

#include <cstring>

#include "runtime/support/strided_loop.h"
#include "runtime/support/transpose.h"

namespace pterun {
namespace {

// The loop covers the first of `count` planes, which lie these strides apart.
struct Planes {
  int64_t count = 1;
  int64_t to_stride = 0;
  int64_t from_stride = 0;
};

template <typename Element>
void CopyElements(const Tensor& to, const Tensor& from, Planes planes) {
  const StridedLoop loop({&to, &from});
  const auto copy = [&](const StridedLoop::Offsets& offsets, int64_t length) {
    const int64_t to_step = loop.steps()[0], from_step = loop.steps()[1];
    for (int64_t plane = 0; plane < planes.count; ++plane) {
      Element* target = Data<Element>(to) + offsets[0] + plane * planes.to_stride;
      const Element* source = Data<Element>(from) + offsets[1] + plane * planes.from_stride;
      if (to_step == 1 && from_step == 1) {
        std::memmove(target, source, length * sizeof(Element));
      } else if (to_step == 1 && from_step == 0) {
        std::fill_n(target, length, *source);
      } else {
#pragma GCC unroll 4
        for (int64_t i = 0; i < length; ++i) target[i * to_step] = source[i * from_step];
      }
    }
  };
  loop.WalkInParallel(copy, planes.count);
}

// Whether the innermost axis is so short that rows along it would be mostly overhead.
bool HasShortRows(const Tensor& to, const Tensor& from, int64_t axis) {
  constexpr int64_t kShortRow = 4;
  constexpr int64_t kManyElements = 1024;
  return to.sizes[axis] > 1 && to.sizes[axis] <= kShortRow && from.strides[axis] != 1 &&
         Numel(to) >= kManyElements;
}

// Where the two have different axes innermost, squares of those axes use whole cache lines of both.
// Returns whether it is so.
bool CopyInSquares(const Tensor& to, const Tensor& from, int64_t across) {
  constexpr int64_t kSide = 32, kShortestSide = 8;
  const int64_t down = MemoryOrder(from)[from.rank - 1];
  const int64_t rows = to.sizes[down], columns = to.sizes[across];
  if (ElementSize(to.dtype) != 4 || down == across || from.strides[down] != 1 ||
      to.strides[across] != 1 || std::min(rows, columns) < kShortestSide) {
    return false;
  }
  Tensor to_corners = to;
  to_corners.sizes[down] = to_corners.sizes[across] = 1;
  const StridedLoop corners({&to_corners, &from});
  const int64_t wide = CeilDiv(columns, kSide), squares = CeilDiv(rows, kSide) * wide;
  const int64_t to_stride = to.strides[down], from_stride = from.strides[across];
  ParallelRanges(corners.count() * squares, kSide * kSide, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t row = i % squares / wide * kSide, column = i % wide * kSide;
      corners.Walk(i / squares, i / squares + 1, [&](const StridedLoop::Offsets& at, int64_t) {
        Transpose(Data<uint32_t>(to) + at[0] + row * to_stride + column, to_stride,
                  Data<uint32_t>(from) + at[1] + column * from_stride + row, from_stride,
                  std::min(kSide, rows - row), std::min(kSide, columns - column));
      });
    }
  });
  return true;
}

void CopyAnyLayout(const Tensor& to, const Tensor& from, Planes planes = {}) {
  switch (ElementSize(to.dtype)) {
    case 1: return CopyElements<uint8_t>(to, from, planes);
    case 2: return CopyElements<uint16_t>(to, from, planes);
    case 4: return CopyElements<uint32_t>(to, from, planes);
    case 8: return CopyElements<uint64_t>(to, from, planes);
    default: return CopyElements<std::array<uint64_t, 2>>(to, from, planes);
  }
}

}  // namespace

void CopyTensor(const Tensor& to, const Tensor& from) {
  if (to.dtype != from.dtype || !SameShape(to, from)) {
    Throw(PTERUN_ERROR_EXECUTION, "cannot copy ", DTypeName(from.dtype), " ", Sizes(from), " to ",
          DTypeName(to.dtype), " ", Sizes(to));
  }
  if (to.rank < 2) return CopyAnyLayout(to, from);
  const int64_t innermost = MemoryOrder(to)[to.rank - 1];
  if (from.strides[innermost] != 1 && CopyInSquares(to, from, innermost)) return;
  if (!HasShortRows(to, from, innermost)) return CopyAnyLayout(to, from);

  // Interleaving an image's planes, say: copy one plane at a time.
  Tensor to_plane = to;
  Tensor from_plane = from;
  to_plane.sizes[innermost] = from_plane.sizes[innermost] = 1;
  CopyAnyLayout(to_plane, from_plane,
                {to.sizes[innermost], to.strides[innermost], from.strides[innermost]});
}

}  // namespace pterun
