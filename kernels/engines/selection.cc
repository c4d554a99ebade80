#include "kernels/engines/selection.h"

#include <cstring>

#include "kernels/core/widest_vectors.h"
#include "kernels/engines/mask.h"
#include "kernels/simd/loops.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// With size 1 on the axes along which it only repeats.
Tensor WithoutRepeats(Tensor index) {
  for (int axis = 0; axis < index.rank; ++axis) {
    if (index.strides[axis] == 0 && index.sizes[axis] > 1) index.sizes[axis] = 1;
  }
  return index;
}

// Calls visit(T()) for a type of this many bytes.
template <typename Visit>
void WithBytes(int64_t size, const Visit& visit) {
  switch (size) {
    case 1: return visit(uint8_t());
    case 2: return visit(uint16_t());
    case 4: return visit(uint32_t());
    case 8: return visit(std::array<uint32_t, 2>());
    default: return visit(std::array<uint64_t, 2>());
  }
}

// Whether two or more numbers count up by one.
bool CountsUp(const int64_t* numbers, int64_t count) {
  const auto error = [&](int64_t i) { return uint64_t(numbers[i]) - numbers[i - 1] - 1; };
  uint64_t errors = error(1);
  if (errors) return false;
  for (int64_t i = 2; i < count; ++i) errors |= error(i);
  return errors == 0;
}

// Whether each row of offsets is long and counts up by one, as in the frames of a signal.
bool AreRuns(const int64_t* offsets, const Dims& sizes) {
  constexpr int64_t kShortestRun = 8;
  const int64_t length = sizes.empty() ? 0 : sizes[sizes.size() - 1];
  if (length < kShortestRun) return false;
  for (const int64_t* end = offsets + Product(sizes); offsets < end; offsets += length) {
    if (!CountsUp(offsets, length)) return false;
  }
  return true;
}

// Those around the middle one that count up by one, as inside a padded line. None if they are few.
std::span<const int64_t> MiddleRun(std::span<const int64_t> offsets) {
  constexpr size_t kShortestRun = 32;
  if (offsets.size() < kShortestRun) return {};
  size_t begin = offsets.size() / 2, end = begin + 1;
  while (begin > 0 && offsets[begin - 1] + 1 == offsets[begin]) --begin;
  while (end < offsets.size() && offsets[end - 1] + 1 == offsets[end]) ++end;
  return end - begin < kShortestRun ? std::span<const int64_t>()
                                    : offsets.subspan(begin, end - begin);
}

// Returns whether all the positions, each read once, lie on an axis of this size.
template <typename Index>
bool AddPositions(int64_t* __restrict offsets, const Index* positions, int64_t count, int64_t size,
                  int64_t wrap, int64_t stride) {
  uint64_t largest = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t given = positions[i], position = given + (given < 0 ? wrap : 0);
    largest = std::max(largest, uint64_t(position));
    offsets[i] += position * stride;
  }
  return largest < uint64_t(size);
}

template <typename T, typename Sum = T>
constexpr auto kAdd = [](T a, T b) { return T(Sum(Sum(a) + Sum(b))); };

}  // namespace

const Tensor& IndexTensor(const Argument& argument) {
  const Tensor& index = argument.tensor();
  if (index.dtype != PTERUN_INT64 && index.dtype != PTERUN_INT32 && Numel(index) > 0) {
    Fail("an index is ", DTypeName(index.dtype), ", but must be int64 or int32");
  }
  return index;
}

void Selection::Keep(int axis) {
  sizes_.push_back(source_.sizes[axis]);
  strides_.push_back(source_.strides[axis]);
}

void Selection::PlaceIndexAxes(DimSpan sizes, DimSpan strides) {
  index_position_ = sizes_.size();
  index_sizes_ = sizes;
  for (Offsets& offsets : offsets_) offsets.sizes = Dims::Filled(index_sizes_.size(), 1);
  for (size_t i = 0; i < sizes.size(); ++i) {
    sizes_.push_back(sizes[i]);
    strides_.push_back(strides.empty() ? 0 : strides[i]);
  }
}

void Selection::PlaceAlongAxis(const Tensor& index, int axis) {
  if (Numel(index) == 0) return PlaceIndexAxes(Sizes(index));
  RequireRank(index, source_.rank, "the index");
  for (int other = 0; other < source_.rank; ++other) {
    if (other != axis && index.sizes[other] > source_.sizes[other]) {
      Fail("an index of shape ", Sizes(index), " is too large on axis ", other, " for shape ",
           Sizes(source_));
    }
  }
  Dims strides = Strides(source_);
  strides[axis] = 0;
  PlaceIndexAxes(Sizes(index), strides);
}

int Selection::KindOf(const Tensor& index) const {
  constexpr int64_t kShortLine = 32, kManyPlanes = 16;
  if (index_sizes_.size() > 1 && index_position_ + index_sizes_.size() == sizes_.size() &&
      sizes_[sizes_.size() - 1] < kShortLine &&
      Product(DimSpan(sizes_).first(index_position_)) >= kManyPlanes) {
    return kAlong;
  }
  return index.rank > 0 && WithoutRepeats(index).sizes[index.rank - 1] != 1 ? kAlong : kAcross;
}

void Selection::Expect(const Tensor& index) {
  Dims& sizes = offsets_[KindOf(index)].sizes;
  sizes = BroadcastShapes(sizes, Sizes(WithoutRepeats(index)));
}

int64_t Selection::offset_count() const {
  return CheckedProduct(offsets_[kAlong].sizes) + CheckedProduct(offsets_[kAcross].sizes);
}

// Channels that lie together in the source stay together.
Dims Selection::ResultOrder() const {
  constexpr int64_t kShortestRun = 8;
  Dims order = Dims::Iota(sizes_.size());
  for (int axis = 0; axis < index_position_; ++axis) {
    if (strides_[axis] != 1 || sizes_[axis] < kShortestRun) continue;
    std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
    break;
  }
  return order;
}

void Selection::ClearOffsets(int64_t* scratch) {
  std::fill_n(scratch, offset_count(), 0);
  offsets_[kAlong].data = scratch;
  offsets_[kAcross].data = scratch + Product(offsets_[kAlong].sizes);
}

void Selection::Refuse(int64_t position, int axis) const {
  Fail("index ", position, " is out of range for axis ", axis, " of shape ", Sizes(source_));
}

void Selection::AddOffsets(const Tensor& index, int axis) const {
  if (Product(index_sizes_) == 0) return;
  const Offsets& own = offsets_[KindOf(index)];
  const Tensor offsets = DenseTensor(own.data, PTERUN_INT64, own.sizes);
  const Tensor broadcast = Broadcast(WithoutRepeats(index), own.sizes);
  const StridedLoop loop({&offsets, &broadcast});
  const auto add = [&]<typename Index>(const Index* positions) {
    loop.WalkInParallel([&](const StridedLoop::Offsets& at, int64_t length) {
      const int64_t size = source_.sizes[axis], stride = source_.strides[axis];
      const int64_t step = loop.steps()[1], wrap = wraps_ ? size : 0;
      const auto* const from = positions + at[1];
      int64_t* const to = own.data + at[0];
      const bool are_added = step == 1 && length >= 16;
      if (are_added && OnWidestVectors<AddPositions<Index>>(to, from, length, size, wrap, stride)) {
        return;
      }
      for (int64_t i = 0; i < length; ++i) {
        const int64_t given = from[i * step], position = given < 0 ? given + wrap : given;
        if (uint64_t(position) >= uint64_t(size)) Refuse(given, axis);
        to[i] += position * stride;
      }
      if (are_added) Fail("an index changed while it was being read");
    });
  };
  if (index.dtype == PTERUN_INT64) return add(Data<int64_t>(index));
  add(Data<int32_t>(index));
}

void Selection::AddMaskOffsets(const Tensor& mask, int axis, int64_t count) const {
  const int64_t total = Product(index_sizes_), width = index_sizes_[index_sizes_.size() - 1];
  if (total == 0) return;
  const int64_t step = count == 1 ? 1 : width;
  int64_t found = 0;
  ForEachTrue(mask, Strides(source_).subspan(axis, mask.rank), count, [&](int64_t offset) {
    for (int64_t i = found++; i < total; i += step) offsets_[kAlong].data[i] += offset;
  });
}

template <typename T>
void Selection::GatherRow(const Row& row) {
  const auto [along_step, across_step] = row.offset_steps;
  const auto [along, across] = row.offsets;
  const T* const first = static_cast<const T*>(row.selected) + *across;
  if (row.own_step != 1 && along_step == 0 && across_step == 0) {
    T* const to = static_cast<T*>(row.own);
    const T* const from = first + *along;
    const int64_t own_step = row.own_step, step = row.step;
    for (int64_t i = 0, count = row.count; i < count; ++i) to[i * own_step] = from[i * step];
  } else if (row.own_step != 1) {
    Pair<T>(row, [](T& own, T& selected) { own = selected; });
  } else if (row.step == 1 && along_step == 0 && across_step == 0) {
    std::memcpy(row.own, first + *along, row.count * sizeof(T));
  } else if (row.step == 0 && along_step == 1 && across_step == 0 && !row.run.empty() &&
             along <= row.run.data() && row.run.data() + row.run.size() <= along + row.count) {
    T* const to = static_cast<T*>(row.own);
    const int64_t begin = row.run.data() - along;
    for (int64_t i = 0; i < begin; ++i) to[i] = first[along[i]];
    std::memcpy(to + begin, first + along[begin], row.run.size() * sizeof(T));
    for (int64_t i = begin + row.run.size(); i < row.count; ++i) to[i] = first[along[i]];
  } else if (sizeof(T) == 4 && row.step == 0 && along_step == 1 && across_step == 0 &&
             row.room <= INT32_MAX) {
    simd::ActiveLoops().gather(static_cast<float*>(row.own), reinterpret_cast<const float*>(first),
                               along, row.count, row.room - *across);
  } else {
    Pair<T>(row, [](T& own, T& selected) { own = selected; });
  }
}

int64_t Selection::LengthOfWholeRows(const Tensor& other) const {
  if (ElementSize(source_.dtype) != sizeof(float) || index_position_ > 0 ||
      Dims(Sizes(other)) != sizes_ || !IsDense(other) || Numel(other) == 0 ||
      Product(offsets_[!VaryingKind()].sizes) > 1) {
    return 0;
  }
  // The index may also have axes along which it only repeats, and that walk along the row.
  const Dims& own = offsets_[VaryingKind()].sizes;
  int axes = own.size();
  while (axes > 0 && own[axes - 1] == 1) --axes;
  for (int axis = 0; axis < axes; ++axis) {
    if (own[axis] != sizes_[axis] || strides_[axis] != 0) return 0;
  }
  const DimSpan row = DimSpan(sizes_).subspan(axes);
  const bool is_dense =
      IsDense(StridedTensor(nullptr, source_.dtype, row, DimSpan(strides_).subspan(axes)));
  return is_dense && Product(row) > 1 ? Product(row) : 0;
}

// Each thread adds to its own part of the source. No two rows there overlap.
bool Selection::AddWholeRows(const Tensor& values) const {
  constexpr int64_t kSharedLength = 32, kSharedElements = 1 << 16;
  const int64_t length = LengthOfWholeRows(values);
  if (length == 0) return false;
  const bool is_shared = length >= kSharedLength && Numel(values) >= kSharedElements;
  const int64_t parts = is_shared ? pterun_get_available_threads() : 1;
  const int64_t each = CeilDiv(Extent(source_), parts);
  ParallelFor(parts, [&](int64_t part) {
    simd::ActiveLoops().add_rows_at(Data<float>(source_) + *offsets_[!VaryingKind()].data,
                                    offsets_[VaryingKind()].data, part * each, (part + 1) * each,
                                    {Data<float>(values), Numel(values) / length, length, length});
  });
  return true;
}

// If the offsets are a matrix whose columns count up by one, as where frames overlap and add. Its
// rows would step through the source by a hop, which is often a power of two and so slow.
bool Selection::AddColumns(const Tensor& values) const {
  constexpr int64_t kShortestColumn = 32;
  const Offsets& along = offsets_[kAlong];
  const int64_t count = Product(along.sizes), rank = sizes_.size();
  if (rank < 2 || index_position_ + index_sizes_.size() != rank ||
      Product(offsets_[kAcross].sizes) != 1 || Product(sizes_) == 0) {
    return false;
  }
  const int64_t rows = sizes_[rank - 2], columns = sizes_[rank - 1];
  if (along.sizes.size() < 2 || rows < kShortestColumn || count != rows * columns ||
      Dims(DimSpan(along.sizes).last(2)) != Dims{rows, columns} || strides_[rank - 2] != 0 ||
      strides_[rank - 1] != 0 ||
      !std::equal(
          along.data + columns, along.data + count, along.data,
          [](int64_t below, int64_t above) { return below == above + 1; })) {
    return false;
  }
  Tensor planes = Broadcast(values, sizes_);
  planes.sizes[rank - 2] = planes.sizes[rank - 1] = 1;
  const Tensor walk = StridedTensor(nullptr, source_.dtype, Sizes(planes), strides_);
  const int64_t down = planes.strides[rank - 2], across = planes.strides[rank - 1];
  const StridedLoop loop({&planes, &walk});
  loop.Walk(0, loop.count(), [&](const StridedLoop::Offsets& at, int64_t length) {
    for (int64_t plane = 0; plane < length; ++plane) {
      float* const to =
          Data<float>(source_) + at[1] + plane * loop.steps()[1] + *offsets_[kAcross].data;
      const float* const from = Data<float>(planes) + at[0] + plane * loop.steps()[0];
      // From the last, which under a positive hop is the order of the rows.
      for (int64_t column = columns; column-- > 0;) {
        float* __restrict sums = to + along.data[column];
        for (int64_t i = 0; i < rows; ++i) sums[i] += from[i * down + column * across];
      }
    }
  });
  return true;
}

// If the index is a list that picks short rows in a few runs, as the exporter writes `roll`.
bool Selection::CopyRuns(const Tensor& result) const {
  constexpr int64_t kMostRuns = 3, kLongestRow = 8, kShortestList = 8;
  const int axis = index_position_;
  if (index_sizes_.size() != 1 || strides_[axis] != 0 || Numel(result) == 0) return false;
  const Offsets &list = offsets_[VaryingKind()], &shared = offsets_[!VaryingKind()];
  const int64_t row = Product(DimSpan(sizes_).subspan(axis + 1));
  if (row < 2 || row > kLongestRow || list.sizes[0] < kShortestList || shared.sizes[0] != 1) {
    return false;
  }
  const int64_t* const end = list.data + list.sizes[0];
  Dims starts{0};
  for (const int64_t* at = list.data; at != end;) {
    if (starts.size() > kMostRuns) return false;
    at = std::adjacent_find(at, end, [&](int64_t a, int64_t b) { return b != a + row; });
    at += at != end;
    starts.push_back(at - list.data);
  }
  Tensor from = StridedTensor(nullptr, source_.dtype, sizes_, strides_);
  from.strides[axis] = row;
  for (int run = 0; run + 1 < starts.size(); ++run) {
    from.data = ElementAt(source_, list.data[starts[run]] + *shared.data);
    from.sizes[axis] = starts[run + 1] - starts[run];
    ConvertTensor(Narrow(result, axis, starts[run], from.sizes[axis]), from);
  }
  return true;
}

void Selection::Gather(const Tensor& result) const {
  if (CopyRuns(result)) return;
  if (const int64_t length = LengthOfWholeRows(result)) {
    return ParallelRanges(Numel(result) / length, length + 4, [&](int64_t begin, int64_t end) {
      simd::ActiveLoops().pick_rows(Data<float>(result) + begin * length,
                                    Data<float>(source_) + *offsets_[!VaryingKind()].data,
                                    offsets_[VaryingKind()].data + begin, end - begin, length);
    });
  }
  WithBytes(ElementSize(source_.dtype),
            [&]<typename T>(T) { ForEachRow(result, true, GatherRow<T>); });
}

void Selection::GatherBy(const Tensor& result, const Tensor& index, int axis) const {
  constexpr int64_t kBlock = 128;
  const Tensor walk = StridedTensor(nullptr, source_.dtype, sizes_, strides_);
  const StridedLoop loop({&result, &index, &walk});
  WithBytes(ElementSize(source_.dtype), [&]<typename T>(T) {
    loop.WalkInParallel([&](const StridedLoop::Offsets& at, int64_t length) {
      const int64_t size = source_.sizes[axis], stride = source_.strides[axis];
      const int64_t index_step = loop.steps()[1], step = loop.steps()[2];
      T* const to = Data<T>(result) + at[0];
      const int64_t* const positions = Data<int64_t>(index) + at[1];
      const T* const from = Data<T>(source_) + at[2];
      const int64_t wrap = wraps_ ? size : 0;
      const auto gather = [&](int64_t begin, int64_t end, int64_t index_step, int64_t step,
                              int64_t stride) {
#pragma GCC unroll 4
        for (int64_t i = begin; i < end; ++i) {
          const int64_t given = positions[i * index_step];
          const int64_t position = given < 0 ? given + wrap : given;
          if (uint64_t(position) >= uint64_t(size)) Refuse(given, axis);
          to[i] = from[i * step + position * stride];
        }
      };
      if (index_step != 1 || step != 0 || stride != 1) {
        return gather(0, length, index_step, step, stride);
      }
      int64_t i = 0;
      for (; i + kBlock <= length; i += kBlock) {
        const int64_t first = positions[i];
        if (first >= 0 && first <= size - kBlock && CountsUp(positions + i, kBlock)) {
          std::memcpy(to + i, from + first, kBlock * sizeof(T));
        } else {
          gather(i, i + kBlock, 1, 0, 1);
        }
      }
      gather(i, length, 1, 0, 1);
    });
  });
}

void Selection::Scatter(const Tensor& values) const {
  WithBytes(ElementSize(source_.dtype),
            [&]<typename T>(T) { Combine<T, [](T, T value) { return value; }>(values); });
}

void Selection::ScatterAdd(const Tensor& values) const {
  switch (source_.dtype) {
    case PTERUN_BOOL: return Combine<BoolByte, kAdd<BoolByte, bool>>(values);
    case PTERUN_UINT8:
    case PTERUN_INT8: return Combine<uint8_t, kAdd<uint8_t>>(values);
    case PTERUN_UINT16:
    case PTERUN_INT16: return Combine<uint16_t, kAdd<uint16_t>>(values);
    case PTERUN_INT32: return Combine<int32_t, kAdd<int32_t>>(values);
    case PTERUN_INT64: return Combine<int64_t, kAdd<int64_t>>(values);
    case PTERUN_FLOAT16: return Combine<_Float16, kAdd<_Float16, float>>(values);
    case PTERUN_BFLOAT16: return Combine<__bf16, kAdd<__bf16, float>>(values);
    case PTERUN_FLOAT32:
      if (AddWholeRows(values) || AddColumns(values)) return;
      return Combine<float, kAdd<float>>(values);
    case PTERUN_FLOAT64: return Combine<double, kAdd<double>>(values);
    case PTERUN_COMPLEX64: return Combine<Complex64, kAdd<Complex64>>(values);
    case PTERUN_COMPLEX128: return Combine<Complex128, kAdd<Complex128>>(values);
    default: Unsupported(DTypeName(source_.dtype));
  }
}

// Many short rows of 32-bit words at a time, if they share their offsets or are each a dense run.
// The loop is ForEachRow()'s.
bool Selection::GatherInBlocks(const StridedLoop& loop, const Tensor& result) const {
  constexpr int64_t kLongestRow = 1024, kShortRun = 64, kLongRun = 128, kCached = 4096;
  if (ElementSize(source_.dtype) != sizeof(float) || loop.count() == 0 ||
      !loop.HasRowsUpTo(kLongestRow)) {
    return false;
  }
  const StridedLoop::Offsets &steps = loop.steps(), &down = loop.column_steps();
  const int64_t length = loop.row_length();
  const bool share_offsets =
      steps == StridedLoop::Offsets{1, 0, 1, 0} && down[2] == 0 && (down[3] == 0 || down[3] == 1);
  const bool are_runs = steps == StridedLoop::Offsets{1, 1, 0, 0} && length <= kShortRun &&
                        down[1] == 0 && down[2] + down[3] == 1;
  if (down[0] != length || !(share_offsets || are_runs)) return false;
  const int64_t at_once = std::max<int64_t>(kCached / length, 16);
  const auto block = [&](const StridedLoop::Offsets& at, int64_t count, int64_t rows) {
    float* const to = Data<float>(result) + at[0];
    const float* const from = Data<float>(source_) + at[1];
    const int64_t *along = offsets_[kAlong].data + at[2], *across = offsets_[kAcross].data + at[3];
    if (are_runs) {
      if (down[3] == 1) std::swap(along, across);
      return simd::ActiveLoops().pick_rows(to, from + *across, along, rows, count);
    }
    for (int64_t row = 0; row < rows; row += at_once) {
      simd::ActiveLoops().gather_rows(to + row * count,
                                      {from + (down[3] ? 0 : *across) + row * down[1],
                                       std::min(at_once, rows - row), count, down[1]},
                                      along, down[3] ? across + row : nullptr);
    }
  };
  const bool is_mostly_a_run =
      share_offsets && length > kLongRun &&
      2 * std::ssize(MiddleRun({offsets_[kAlong].data, size_t(length)})) > length;
  if (share_offsets && (loop.column_length() < 8 || is_mostly_a_run)) return false;
  ParallelRanges(loop.count(), 1,
                 [&](int64_t begin, int64_t end) { loop.WalkBlocks(begin, end, block); });
  return true;
}

void Selection::ForEachRow(const Tensor& given, bool gathers, void (*visit)(const Row&)) const {
  const auto spread = [&](const Offsets& offsets) {
    Dims strides = Dims::Filled(sizes_.size(), 0);
    const Tensor dense = DenseTensor(nullptr, PTERUN_INT64, offsets.sizes);
    for (int i = 0; i < dense.rank; ++i) {
      if (dense.sizes[i] > 1) strides[index_position_ + i] = dense.strides[i];
    }
    return StridedTensor(nullptr, PTERUN_INT64, sizes_, strides);
  };
  const Tensor other = Broadcast(given, sizes_);
  Tensor walk = StridedTensor(nullptr, source_.dtype, sizes_, strides_);
  Tensor along = spread(offsets_[kAlong]);
  const Tensor across = spread(offsets_[kAcross]);
  if (AreRuns(offsets_[kAlong].data, offsets_[kAlong].sizes)) {
    const int last = index_position_ + index_sizes_.size() - 1;
    ++walk.strides[last];
    along.strides[last] = 0;
  }
  const StridedLoop loop(std::array<const Tensor*, 4>{&other, &walk, &along, &across},
                         gathers ? MemoryOrder(other) : Dims::Iota(sizes_.size()));
  if (gathers && GatherInBlocks(loop, other)) return;
  const bool by_columns = gathers && loop.HasShortRows();
  const StridedLoop::Offsets& steps = by_columns ? loop.column_steps() : loop.steps();
  const int64_t size = ElementSize(source_.dtype), extent = Extent(source_);
  const auto run = MiddleRun({offsets_[kAlong].data, size_t(Product(offsets_[kAlong].sizes))});
  const auto row = [&](const StridedLoop::Offsets& at, int64_t length) {
    visit({.own = Data<std::byte>(other) + at[0] * size,
           .selected = Data<std::byte>(source_) + at[1] * size,
           .offsets = {offsets_[kAlong].data + at[2], offsets_[kAcross].data + at[3]},
           .own_step = steps[0],
           .step = steps[1],
           .offset_steps = {steps[2], steps[3]},
           .count = length,
           .room = extent - at[1],
           .run = run});
  };
  if (by_columns) {
    constexpr int64_t kCached = 2048;
    return ParallelRanges(loop.count(), 1, [&](int64_t begin, int64_t end) {
      for (; begin < end; begin += kCached) {
        loop.WalkColumns(begin, std::min(begin + kCached, end),
                         [&](int64_t, const auto& at, int64_t length) { row(at, length); });
      }
    });
  }
  if (gathers) return loop.WalkInParallel(row);
  loop.Walk(0, loop.count(), row);
}

}  // namespace pterun
