#include <cmath>

#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

constexpr int kMostAxes = 3;

// Neighbouring positions along one axis.
struct Run {
  int axis;
  int64_t first;
  int64_t count;

  auto operator<=>(const Run&) const = default;
};

// A run of a tensor that is set to another run of itself, which begins at the number.
using Edge = std::pair<Run, int64_t>;

// The exporter writes circular padding as a copy into the middle of an empty tensor, and then one
// from that middle to each edge. Their order does not matter: the last to reach a corner reads
// what the others have set.
class Matcher {
 public:
  Matcher(Graph& graph, int index)
      : graph_(graph),
        index_(index),
        id_(graph.nodes[index].outputs[0]),
        sizes_(graph.StaticSizes(id_)),
        dtype_(graph.DTypeOf(id_)) {}

  void Rewrite(const Operator* wrap) {
    std::vector<Edge> edges = MatchEdges(), expected;
    if (edges.empty()) return;
    const std::vector<Run> middle = MatchMiddle();
    const int rank = sizes_.size(), lowest = middle.empty() ? 0 : std::ranges::min(middle).axis;
    const int axes = rank - std::min(lowest, 2);
    if (lowest == 0 || axes > kMostAxes) return;
    Dims amounts = Dims::Filled(2 * axes, 0), inner = sizes_;
    for (const auto& [axis, before, count] : middle) {
      const int64_t after = sizes_[axis] - before - count;
      if (std::max(before, after) > count) return;
      if (before > 0) expected.push_back({{axis, 0, before}, count});
      if (after > 0) expected.push_back({{axis, before + count, after}, before});
      amounts[2 * (rank - 1 - axis)] = before, amounts[2 * (rank - axis) - 1] = after;
      inner[axis] = count;
    }
    if (!std::ranges::is_permutation(edges, expected) || graph_.StaticSizes(id_) != inner ||
        graph_.DTypeOf(id_) != dtype_) {
      return;
    }
    Node& node = graph_.nodes[index_];
    node = graph_.CallFor(node, wrap, {{"self", id_}, {"padding", graph_.AddInts(amounts)}},
                          node.outputs);
  }

 private:
  const Node* Source(ValueId id, const CpuOperatorName& name) const {
    const bool is_last = id == graph_.nodes[index_].outputs[0];
    const int index = is_last ? index_ : graph_.DefinitionInBlockOf(index_, id);
    const Node* const node = index >= 0 ? &graph_.nodes[index] : nullptr;
    return node && node->Calls(name) && graph_.OutputDType(*node) == dtype_ &&
                   graph_.ReadsStableValues(*node)
               ? node
               : nullptr;
  }

  ValueId Uncopied(ValueId id) const {
    const Node* const copy = Source(id, "aten::copy.out");
    return copy ? copy->input("src") : id;
  }

  // Of a slice or a scatter, if it has constant bounds inside the result.
  std::optional<Run> RunOf(const Node* node) const {
    if (!node) return std::nullopt;
    const auto number = [&](const char* name) {
      return graph_.Number(node->input(name)).value_or(NAN);
    };
    const double axis = number("dim"), start = number("start"), end = number("end");
    if (!(axis >= 0 && axis < sizes_.size() && start >= 0 && start < end && number("step") == 1 &&
          end <= double(sizes_[int(axis)]))) {
      return std::nullopt;
    }
    return Run{int(axis), int64_t(start), int64_t(end - start)};
  }

  std::vector<Edge> MatchEdges() {
    std::vector<Edge> edges;
    while (edges.size() < 2 * kMostAxes) {
      const Node* const scatter = Source(id_, "aten::slice_scatter.out");
      const Node* const slice =
          scatter ? Source(Uncopied(scatter->input("src")), "aten::slice_copy.Tensor_out")
                  : nullptr;
      const std::optional<Run> to = RunOf(scatter), from = RunOf(slice);
      if (!to || !from || to->axis != from->axis || to->count != from->count ||
          slice->input("self") != scatter->input("self")) {
        break;
      }
      edges.push_back({*to, from->first});
      id_ = scatter->input("self");
    }
    return edges;
  }

  std::vector<Run> MatchMiddle() {
    std::vector<Run> runs;
    for (const Node* scatter; (scatter = Source(id_, "aten::slice_scatter.out"));) {
      const std::optional<Run> run = RunOf(scatter);
      if (!run || std::ranges::count(runs, run->axis, &Run::axis) > 0) break;
      runs.push_back(*run);
      id_ = scatter->input("src");
    }
    id_ = Uncopied(id_);
    return runs;
  }

  Graph& graph_;
  const int index_;
  ValueId id_;  // Where the walk back has got to.
  const Dims sizes_;
  const std::optional<DType> dtype_;
};

}  // namespace

void WrapEdges(Graph& graph) {
  const Operator* const wrap = FindOperator(fused::kWrapEdges);
  for (int index = int(graph.nodes.size()) - 1; wrap && index >= 0; --index) {
    const Node& node = graph.nodes[index];
    if (node.Calls("aten::slice_scatter.out") && graph.OutputDType(node)) {
      Matcher(graph, index).Rewrite(wrap);
    }
  }
}

}  // namespace pterun::cpu
