#pragma once

#include "runtime/graph/usage.h"

namespace pterun {

// What a language model's method keeps between calls.
struct Caches {
  // The fewest positions that one of its KV caches has.
  std::optional<int64_t> length;
  // Whether it also has state that no position addresses, such as a recurrent layer's or a ring
  // buffer's bookkeeping. No token can then be taken back by writing over its place.
  bool has_other_state = false;
};

Caches FindCaches(const Graph& graph, const Usage& usage);

}  // namespace pterun
