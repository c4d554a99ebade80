#include "runtime/reader/eager_layout.h"

namespace pterun {
namespace {

// Real files need three or four. The limit bounds the work that any other can ask for.
constexpr size_t kMaxCandidates = 8;

bool AreAlike(DimSpan sizes, const EagerLayout& a, const EagerLayout& b) {
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return a.backing == b.backing;
}

}  // namespace

EagerLayouts EagerLayouts::Dense(DimSpan sizes, DimSpan order) {
  return {.candidates = {{DenseStrides(sizes, order)}}};
}

EagerLayouts EagerLayouts::DenseInAnyOrder(DimSpan sizes) {
  return CountLongAxes(sizes) <= 1 ? Dense(sizes) : EagerLayouts{.fills_memory = true};
}

bool EagerLayouts::FillsMemory() const {
  const auto is_backed = [](const EagerLayout& layout) { return layout.backing.has_value(); };
  return candidates.empty() ? fills_memory : std::ranges::none_of(candidates, is_backed);
}

void EagerLayouts::Add(DimSpan sizes, const EagerLayouts& other) {
  fills_memory = FillsMemory() && other.FillsMemory();
  if (other.candidates.empty()) candidates.clear();
  if (candidates.empty()) {
    is_as_traced = false;
    return;
  }
  for (const EagerLayout& added : other.candidates) {
    const auto is_alike = [&](const EagerLayout& held) { return AreAlike(sizes, held, added); };
    if (std::ranges::none_of(candidates, is_alike)) candidates.push_back(added);
  }
  is_as_traced &= other.is_as_traced;
  if (candidates.size() > kMaxCandidates) candidates.clear();
}

std::optional<Dims> LongAxesInOrder(DimSpan sizes, DimSpan strides) {
  Dims axes;
  for (int axis = 0; axis < std::ssize(sizes); ++axis) {
    if (sizes[axis] <= 1) continue;
    int position = 0;
    while (position < axes.size() && strides[axes[position]] > strides[axis]) ++position;
    const bool is_tied = position < axes.size() && strides[axes[position]] == strides[axis];
    if (strides[axis] == 0 || is_tied) return std::nullopt;
    axes.insert(position, axis);
  }
  return axes;
}

std::optional<Dims> AxesInOrder(DimSpan sizes, DimSpan strides) {
  std::optional<Dims> axes = LongAxesInOrder(sizes, strides);
  for (int axis = int(sizes.size()) - 1; axes && axis >= 0; --axis) {
    if (sizes[axis] <= 1) axes->insert(0, axis);
  }
  return axes;
}

int CountLongAxes(DimSpan sizes) {
  return int(std::ranges::count_if(sizes, [](int64_t size) { return size > 1; }));
}

EagerLayouts PreservingCopy(DimSpan sizes, const EagerLayouts& source) {
  std::optional<EagerLayouts> copies;
  for (const EagerLayout& layout : source.candidates) {
    const std::optional<Dims> order = AxesInOrder(sizes, layout.strides);
    if (!order) return EagerLayouts::DenseInAnyOrder(sizes);
    if (!copies) copies = EagerLayouts::Dense(sizes, *order);
    copies->Add(sizes, EagerLayouts::Dense(sizes, *order));
  }
  return copies.value_or(EagerLayouts::DenseInAnyOrder(sizes));
}

}  // namespace pterun
