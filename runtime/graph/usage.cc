#include "runtime/graph/usage.h"

namespace pterun {

Usage::Usage(const Graph& graph) : entries_(graph.values.size()) {
  int block = 0;
  for (int index = 0; const Node& node : graph.nodes) {
    block += node.kind == Node::Kind::kLabel || node.kind == Node::Kind::kJumpIfFalse;
    blocks_.push_back(block);
    for (size_t input = 0; input < node.inputs.size(); ++input) {
      graph.ForEachLeaf(node.inputs[input], [&](ValueId id) {
        ++entries_[id].reads;
        entries_[id].last_reader = index;
        if (node.Mutates(input)) entries_[id].stable = false;
      });
    }
    for (const ValueId id : node.outputs) {
      Entry& entry = entries_[id];
      if (entry.definition >= 0 || entry.reads > 0) entry.stable = false;
      if (graph.values[id].role != Value::Role::kComputed) entry.stable = false;
      entry.definition = index;
    }
    ++index;
  }
  for (const Graph::Output& output : graph.outputs) {
    ++entries_[output.value].reads;
    entries_[output.value].last_reader = -1;
  }
  for (size_t id = 0; id < entries_.size(); ++id) {
    if (graph.values[id].role == Value::Role::kState) entries_[id].stable = false;
  }
}

bool Usage::ReadsStableValues(const Graph& graph, const Node& node) const {
  bool stable = true;
  // Values newer than this analysis were added by the pass at hand, which adds only stable ones.
  graph.ForEachRead(node,
                    [&](ValueId id) { stable &= id >= std::ssize(entries_) || IsStable(id); });
  return stable;
}

int Usage::SoleReader(ValueId id) const {
  const Entry& entry = entries_[id];
  const bool is_sole = entry.stable && entry.reads == 1 && entry.definition >= 0 &&
                       entry.last_reader >= 0 &&
                       blocks_[entry.definition] == blocks_[entry.last_reader];
  return is_sole ? entry.last_reader : -1;
}

int Usage::DefinitionNear(ValueId id, int node) const {
  if (id >= std::ssize(entries_) || !IsStable(id)) return -1;
  const int definition = entries_[id].definition;
  return definition >= 0 && blocks_[definition] == blocks_[node] ? definition : -1;
}

}  // namespace pterun
