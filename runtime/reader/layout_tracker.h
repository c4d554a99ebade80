#pragma once

#include <set>
#include <unordered_map>

#include "runtime/reader/eager_layout.h"

namespace pterun {

// Which parts of a graph are the file's own, and which a backend wrote.
struct Provenance {
  ValueId file_values;  // The first of the graph's.
  std::set<int> delegate_instructions;
};

// Works out the eager layouts of a graph's tensors, from its nodes in order.
class LayoutTracker {
 public:
  LayoutTracker(const Graph& graph, const Provenance& provenance)
      : graph_(graph), provenance_(provenance) {}

  void Visit(const Node& node);

  // As of the last node visited. The tensor must have a declared shape.
  EagerLayouts Of(ValueId id) const;

 private:
  EagerLayouts OfOperand(const Node& node, ValueId id) const;
  void VisitCall(const Node& call);
  void VisitMove(ValueId from, ValueId to);
  EagerLayouts OfTranslatedCopy(const Node& copy) const;
  bool IsTranslated(const Node& node) const;
  // The same for all the views of one mutable buffer.
  int MemoryOf(ValueId id) const;
  int VersionOf(ValueId id) const;
  const DeclaredShape* ShapeOf(ValueId id) const;

  const Graph& graph_;
  const Provenance& provenance_;
  std::unordered_map<ValueId, EagerLayouts> layouts_;
  std::unordered_map<int, int> versions_;
  // From a row-major copy that the exporter may have added, to its source.
  std::unordered_map<ValueId, ValueId> rearranged_;
};

}  // namespace pterun
