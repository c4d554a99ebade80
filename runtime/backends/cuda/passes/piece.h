// One call of a graph, as a formula that fuse_elementwise can join to others.
#pragma once

#include "runtime/backends/cuda/engines/translation.h"
#include "runtime/backends/cuda/passes/passes.h"

namespace pterun::cuda {

struct Piece {
  // A concatenation along a new last axis.
  struct Stack {
    std::vector<int> views;            // The nodes that add that axis, which the piece replaces.
    std::optional<ValueId> part_size;  // If they are reshapes, their list of sizes.
  };

  chain::Side SideOfRead(size_t read) const {
    return !joined_axis ? side : read == 0 ? chain::Side::kFirst : chain::Side::kSecond;
  }

  Formula formula;
  std::vector<ValueId> reads;  // The formula's inputs.
  Formula::Operand result;
  bool is_exact;                         // As in Translation.
  std::optional<int64_t> joined_axis{};  // From the end, if it is a concatenation.
  std::optional<Stack> stack{};
  chain::Side side = chain::Side::kBoth;
};

class PieceMaker {
 public:
  PieceMaker(const Graph& graph, pterun_graph* handle) : graph_(graph), handle_(handle) {}

  // Empty unless the call can be part of a formula of that type.
  std::optional<Piece> Make(const Node& node, bool is_integer) const;
  // The same for the last call of a group, which alone may be a stack.
  std::optional<Piece> MakeLast(int index, bool is_integer) const;

 private:
  std::optional<Piece> Join(const Node& node, int new_axes, bool is_integer) const;
  void SkipViews(int index, Piece& piece) const;
  std::optional<Piece> Translate(const Rule& rule, const Node& node, bool is_integer) const;
  // -1 if it is not declared.
  int Rank(ValueId id) const;
  // None, or a constant number or string. Unlike Graph::Number, it keeps an int an int.
  std::optional<pterun_value> Literal(ValueId id) const;

  const Graph& graph_;
  pterun_graph* const handle_;
};

}  // namespace pterun::cuda
