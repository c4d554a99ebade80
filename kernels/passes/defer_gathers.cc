#include <bit>
#include <cmath>
#include <map>

#include "kernels/passes/formula.h"
#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

// By axis: a constant index that picks positions along it.
using Picks = std::map<int, ValueId>;

// A tensor that is `base`, of this shape, with some of its axes still to be gathered.
struct Deferred {
  ValueId base;
  Dims sizes;
  Picks picks;
  int taps = 2;  // Along an axis.
};

class Rewriter {
 public:
  explicit Rewriter(Graph& graph) : graph_(graph) {}

  void Run() {
    for (const Node& node : graph_.nodes) {
      if (node.Calls("aten::index.Tensor_out")) ++gathers_[node.input("self")];
    }
    for (Node& node : graph_.nodes) {
      if (!node.op) {  // What follows may run without what came before.
        deferred_.clear();
        written_.clear();
      } else if (graph_.OutputDType(node) == PTERUN_FLOAT32 && graph_.ReadsStableValues(node) &&
                 graph_.IsStable(node.outputs[0])) {
        place_ = &node;
        if (node.Calls("aten::index.Tensor_out")) NoteGather(node);
        if (node.Has(traits::kElementwise)) MoveBeforeGathers(node);
      }
    }
  }

  bool is_possible() const { return index_ && view_; }

 private:
  // If the indices are for the last axes, and each changes along its own alone.
  void NoteGather(const Node& node) {
    const std::vector<ValueId>& indices = graph_.Items(node.input("indices"));
    Deferred found{node.input("self"), graph_.StaticSizes(node.input("self")), {}};
    const int rank = found.sizes.size();
    if (std::ssize(indices) != rank) return;
    for (int axis = 0; axis < rank; ++axis) {
      const ValueId index = indices[axis];
      if (graph_.IsNone(index) && found.picks.empty()) continue;
      const Dims sizes = graph_.StaticSizes(index);
      if (!graph_.IsConstant(index) || graph_.DTypeOf(index) != PTERUN_INT64 ||
          sizes.size() != rank - axis || sizes[0] != Product(sizes) || sizes[0] == 0) {
        return;
      }
      found.picks[axis] = index;
    }
    if (gathers_[found.base] >= std::pow(4, found.picks.size())) found.taps = 4;
    if (found.picks.size() > 1) deferred_.emplace(node.outputs[0], found);
  }

  // Whether the call gives the same before that gather as after it, and is then no larger by much.
  bool CanWait(const Node& node, const Deferred& first, int axis) const {
    const ValueId index = first.picks.at(axis);
    return first.taps * graph_.StaticSizes(index)[0] >= first.sizes[axis] &&
           std::ranges::all_of(node.inputs, [&](ValueId id) {
             if (const auto found = deferred_.find(id); found != deferred_.end()) {
               const auto& [base, sizes, picks, taps] = found->second;
               return sizes.size() == first.sizes.size() && sizes[axis] == first.sizes[axis] &&
                      picks.contains(axis) && picks.at(axis) == index;
             }
             if (!graph_.DTypeOf(id)) return true;
             const Shape* shape = graph_.ShapeOf(id);
             if (!shape || shape->is_dynamic || shape->sizes.size() > first.sizes.size())
               return false;
             const int own = axis - (first.sizes.size() - shape->sizes.size());
             return own < 0 || shape->sizes[own] == 1;
           });
  }

  void MoveBeforeGathers(Node& node) {
    const auto first =
        std::ranges::find_if(node.inputs, [&](ValueId id) { return deferred_.contains(id); });
    if (first == node.inputs.end() || !FormulaOf(graph_, node)) return;
    const Deferred given = deferred_.at(*first);
    Deferred result{-1, graph_.StaticSizes(node.outputs[0]), {}, given.taps};
    for (const auto& [axis, index] : given.picks) {
      if (result.sizes.size() != given.sizes.size() || !CanWait(node, given, axis)) continue;
      result.picks[axis] = index;
      result.sizes[axis] = given.sizes[axis];
    }
    Node early = node;
    for (ValueId& id : early.inputs) {
      if (deferred_.contains(id)) id = Gather(deferred_.at(id), result.picks);
    }
    if (result.picks.empty()) {
      node = early;
      return;
    }
    result.base = Write(early);
    deferred_.emplace(node.outputs[0], result);
    // It becomes dead code, unless a call reads it that cannot move.
    const auto [axis, index] = *result.picks.begin();
    Node last = GatherCall(Gather(result, {{axis, index}}), axis, index);
    last.outputs = node.outputs;
    node = last;
  }

  // Along all its axes but those that wait. The innermost is the slowest, so it goes while the
  // tensor is smallest: after those that shrink, and before those that grow.
  ValueId Gather(const Deferred& tensor, const Picks& waiting) {
    ValueId id = tensor.base;
    const auto shrinks = [&](int axis) {
      return graph_.StaticSizes(tensor.picks.at(axis))[0] < tensor.sizes[axis];
    };
    for (const auto& [axis, index] : tensor.picks) {
      if (!waiting.contains(axis) && shrinks(axis)) id = Write(GatherCall(id, axis, index));
    }
    for (const auto& [axis, index] : std::views::reverse(tensor.picks)) {
      if (!waiting.contains(axis) && !shrinks(axis)) id = Write(GatherCall(id, axis, index));
    }
    return id;
  }

  Node GatherCall(ValueId source, int axis, ValueId index) {
    const Node flatten =
        graph_.CallFor(*place_, view_, {{"self", index}, {"size", graph_.AddInts(Dims{-1})}}, {});
    std::vector<ValueId> indices(axis, graph_.None());
    indices.push_back(Write(flatten, PTERUN_INT64));
    return graph_.CallFor(*place_, index_, {{"self", source}, {"indices", graph_.AddList(indices)}},
                          {});
  }

  // The result of the call, which is written only if no equal one has been.
  ValueId Write(Node call, DType dtype = PTERUN_FLOAT32) {
    std::vector<int64_t> key;
    for (const ValueId id : call.inputs) AddToKey(key, id);
    const auto [entry, is_new] = written_.try_emplace({call.op, key});
    if (!is_new) return entry->second;
    call.outputs = {entry->second = graph_.AddTensor(dtype)};
    graph_.InsertBefore(*place_, call);
    return entry->second;
  }

  // Equal numbers and lists are separate values.
  void AddToKey(std::vector<int64_t>& key, ValueId id) const {
    const std::vector<ValueId>& items = graph_.Items(id);
    if (const std::optional<double> number = graph_.Number(id)) {
      key.insert(key.end(), {-1, std::bit_cast<int64_t>(*number)});
    } else if (items.empty()) {
      key.push_back(id);
    } else {
      key.insert(key.end(), {-2, std::ssize(items)});
      for (const ValueId item : items) AddToKey(key, item);
    }
  }

  Graph& graph_;
  const Operator* const index_ = FindOperator("aten::index.Tensor_out");
  const Operator* const view_ = FindOperator("aten::view_copy.out");
  const Node* place_ = nullptr;
  std::map<ValueId, int> gathers_;  // How many read each tensor.
  std::map<ValueId, Deferred> deferred_;
  std::map<std::pair<const Operator*, std::vector<int64_t>>, ValueId> written_;
};

}  // namespace

void DeferGathers(Graph& graph) {
  if (Rewriter rewriter(graph); rewriter.is_possible()) rewriter.Run();
}

}  // namespace pterun::cpu
