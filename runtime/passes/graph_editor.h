#pragma once

#include <unordered_set>

#include "pterun/pass.h"
#include "runtime/graph/handle.h"
#include "runtime/graph/usage.h"

namespace pterun {

// A graph as pterun/pass.h shows it to one pass. It refuses what the executor could not safely run.
class GraphEditor : public pterun_graph {
 public:
  GraphEditor(Graph& graph, pterun_precision precision);

  pterun_graph_info Info() const;
  pterun_node GetNode(size_t index);
  pterun_value_description Describe(ValueId id);

  void SetNode(size_t index, const pterun_node& node);
  void InsertNode(size_t before, const pterun_node& node);
  void RemoveNode(size_t index);

  // Puts the inserted nodes in their places, and checks the graph as a whole.
  void Finish();

  bool has_changed() const { return has_changed_; }
  bool wrote_call_on_constants() const { return wrote_call_on_constants_; }

 private:
  Node& NodeAt(size_t index);
  Node& CallAt(size_t index);
  Node CheckedCall(const pterun_node& given);
  void CheckRead(ValueId id, bool is_mutated);
  void CheckDefinitions() const;

  const pterun_precision precision_;
  const Usage usage_;
  const ValueId first_new_value_;
  std::unordered_set<ValueId> row_major_outputs_;
  std::vector<std::pair<size_t, Node>> inserted_;  // With the index of the node that follows.
  bool has_changed_ = false;
  bool wrote_call_on_constants_ = false;
};

}  // namespace pterun
