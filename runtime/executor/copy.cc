#include "runtime/executor/copy.h"

#include <cstring>

#include "runtime/support/strided_loop.h"

namespace pterun {
namespace {

template <typename Element>
void CopyElements(const Tensor& to, const Tensor& from) {
  const StridedLoop loop({&to, &from});
  const int64_t to_step = loop.steps()[0];
  const int64_t from_step = loop.steps()[1];
  loop.WalkInParallel([&](const StridedLoop::Offsets& offsets, int64_t length) {
    Element* target = Data<Element>(to) + offsets[0];
    const Element* source = Data<Element>(from) + offsets[1];
    if (to_step == 1 && from_step == 1) {
      std::memmove(target, source, length * sizeof(Element));
    } else if (to_step == 1 && from_step == 0) {
      std::fill_n(target, length, *source);
    } else {
      for (int64_t i = 0; i < length; ++i) target[i * to_step] = source[i * from_step];
    }
  });
}

// Whether the innermost axis is so short that rows along it would be mostly overhead.
bool HasShortRows(const Tensor& to, const Tensor& from, int64_t axis) {
  constexpr int64_t kShortRow = 4;
  constexpr int64_t kManyElements = 1024;
  return to.sizes[axis] > 1 && to.sizes[axis] <= kShortRow && from.strides[axis] != 1 &&
         Numel(to) >= kManyElements;
}

void CopyAnyLayout(const Tensor& to, const Tensor& from) {
  switch (ElementSize(to.dtype)) {
    case 1: return CopyElements<uint8_t>(to, from);
    case 2: return CopyElements<uint16_t>(to, from);
    case 4: return CopyElements<uint32_t>(to, from);
    default: return CopyElements<uint64_t>(to, from);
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
  if (!HasShortRows(to, from, innermost)) return CopyAnyLayout(to, from);

  // Interleaving an image's planes, say: copy one plane at a time.
  Tensor to_plane = to;
  Tensor from_plane = from;
  to_plane.sizes[innermost] = from_plane.sizes[innermost] = 1;
  for (int64_t plane = 0; plane < to.sizes[innermost]; ++plane) {
    to_plane.data = ElementAt(to, plane * to.strides[innermost]);
    from_plane.data = ElementAt(from, plane * from.strides[innermost]);
    CopyAnyLayout(to_plane, from_plane);
  }
}

}  // namespace pterun
