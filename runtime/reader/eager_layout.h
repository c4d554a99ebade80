// How a tensor lay in memory when its model ran in eager PyTorch. A file does not record that: the
// exporter turns every view into a copy, and declares the layouts that follow from those copies.
#pragma once

#include "runtime/graph/graph.h"

namespace pterun {

// The memory under a view that is not just a reordering of all of it.
struct Backing {
  ValueId owner;  // A tensor that fills the memory.
  Dims order;     // Of the owner's axes.
  int version;    // How often the owner had been changed in place when the view was taken.
  // Of the view's first element, unless it is known only when the method runs.
  std::optional<int64_t> offset = 0;
  bool is_static = true;  // No shape from the owner to the view can vary.

  bool operator==(const Backing&) const = default;
};

// With dynamic shapes, the numbers are those at the declared bounds.
struct EagerLayout {
  Dims strides;  // Those of axes of size 1 mean nothing.
  // Absent if the tensor fills its memory.
  std::optional<Backing> backing{};
};

// The layouts that a tensor may have had. There are several where different models give one file.
struct EagerLayouts {
  // Empty if it could be any.
  std::vector<EagerLayout> candidates{};
  // Whether it fills its memory, where there are no candidates to say so.
  bool fills_memory = false;
  // Whether operators on it chose the layouts that the exporter declares for their results.
  bool is_as_traced = false;

  static EagerLayouts Dense(DimSpan sizes, DimSpan order = {});
  static EagerLayouts DenseInAnyOrder(DimSpan sizes);

  bool FillsMemory() const;
  // Makes it stand for the other's layouts too.
  void Add(DimSpan sizes, const EagerLayouts& other);
};

// The axes that are longer than 1, from outermost to innermost. Absent if one repeats its elements,
// or two have the same stride.
std::optional<Dims> LongAxesInOrder(DimSpan sizes, DimSpan strides);

// All the axes, with those of size 1 first.
std::optional<Dims> AxesInOrder(DimSpan sizes, DimSpan strides);

int CountLongAxes(DimSpan sizes);

// The layouts of a copy that keeps the order of its source's axes.
EagerLayouts PreservingCopy(DimSpan sizes, const EagerLayouts& source);

}  // namespace pterun
