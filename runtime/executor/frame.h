#pragma once

#include <deque>
#include <vector>

#include "runtime/graph/graph.h"

namespace pterun {

// Every value of a graph in the form that operators see. Addresses never change, so a list or a
// call can point at its values once and for all. The graph must outlive it, and gain no values.
class Frame {
 public:
  // Constants get their contents. Other tensors get their declared shape and no data.
  explicit Frame(const Graph& graph);
  Frame(const Frame&) = delete;

  pterun_value& operator[](ValueId id) { return values_[id]; }
  Tensor& tensor(ValueId id) { return *values_[id].as.tensor; }

 private:
  std::vector<pterun_value> values_;
  std::deque<Tensor> tensors_;
  std::deque<std::vector<const pterun_value*>> lists_;
};

}  // namespace pterun
