#include <cmath>

#include "kernels/passes/passes.h"
#include "runtime/support/limits.h"

namespace pterun::cpu {
namespace {

// As pterun::overwrite has it: axis, start, end and step. A step of 0 selects the start.
using Cut = std::array<int64_t, 4>;
using Cuts = std::vector<Cut>;

constexpr size_t kMostCuts = PTERUN_MAX_RANK;

bool IsScatter(const Node& node) {
  return node.Calls("aten::slice_scatter.out") || node.Calls("aten::select_scatter.out");
}

class Rewriter {
 public:
  explicit Rewriter(Graph& graph) : graph_(graph) {}

  // Latest first, so that the outermost of nested calls takes in the others.
  void Run() {
    for (place_ = int(graph_.nodes.size()) - 1; overwrite_ && place_ >= 0; --place_) {
      Node& node = graph_.nodes[place_];
      const std::optional<Cut> cut = IsScatter(node) ? CutOf(node) : std::nullopt;
      if (cut && graph_.ReadsStableValues(node)) Rewrite(node, {*cut});
    }
  }

 private:
  // If it slices, selects or scatters by constants.
  std::optional<Cut> CutOf(const Node& node) const {
    const auto number = [&](const char* name, double if_none = NAN) {
      const ValueId id = node.input(name);
      return graph_.IsNone(id) ? if_none : graph_.Number(id).value_or(NAN);
    };
    std::array<double, 4> numbers;
    if (node.Calls("aten::slice_copy.Tensor_out") || node.Calls("aten::slice_scatter.out")) {
      numbers = {number("dim"), number("start", 0), number("end", INFINITY), number("step")};
      if (!(numbers[3] >= 1)) return std::nullopt;
    } else if (node.Calls("aten::select_copy.int_out") || IsScatter(node)) {
      numbers = {number("dim"), number("index"), 0, 0};
    } else {
      return std::nullopt;
    }
    Cut cut;
    for (size_t i = 0; i < cut.size(); ++i) {
      if (std::isnan(numbers[i])) return std::nullopt;
      cut[i] = int64_t(std::clamp<double>(numbers[i], -2 * kMaxBytes, 2 * kMaxBytes));
    }
    return cut;
  }

  const Node* Source(ValueId id) const {
    const int index = graph_.DefinitionInBlockOf(place_, id);
    return index >= 0 && graph_.ReadsStableValues(graph_.nodes[index]) ? &graph_.nodes[index]
                                                                       : nullptr;
  }

  // If the value is a view of `whole` by such calls.
  std::optional<Cuts> CutsFrom(ValueId whole, ValueId id) const {
    Cuts cuts;
    while (id != whole) {
      const Node* const view = Source(id);
      const std::optional<Cut> cut = view && !IsScatter(*view) ? CutOf(*view) : std::nullopt;
      if (!cut || cuts.size() == kMostCuts) return std::nullopt;
      cuts.insert(cuts.begin(), *cut);
      id = view->input("self");
    }
    return cuts;
  }

  void Rewrite(Node& node, Cuts cuts) {
    const ValueId whole = node.input("self");
    const std::optional<DType> dtype = graph_.DTypeOf(whole);
    if (!dtype || graph_.OutputDType(node) != dtype) return;
    ValueId part = node.input("src");
    for (const Node* inner; (inner = Source(part)) && graph_.DTypeOf(part) == dtype;) {
      if (inner->Calls("aten::copy.out")) {
        part = inner->input("src");
        break;
      }
      const std::optional<Cut> cut = IsScatter(*inner) ? CutOf(*inner) : std::nullopt;
      if (!cut || cuts.size() == kMostCuts || CutsFrom(whole, inner->input("self")) != cuts) break;
      cuts.push_back(*cut);
      part = inner->input("src");
    }
    // While a view of the whole is read, the result cannot have its memory.
    if (copy_ && CutsFrom(whole, part)) {
      part = graph_.InsertCall(
          node, copy_, {{"self", part}, {"src", part}, {"non_blocking", graph_.AddBool(false)}},
          *dtype);
    }
    std::vector<ValueId> numbers;
    for (const Cut& cut : cuts) {
      for (const int64_t number : cut) numbers.push_back(graph_.AddInt(number));
    }
    node = graph_.CallFor(node, overwrite_,
                          {{"self", whole}, {"src", part}, {"cuts", graph_.AddList(numbers)}},
                          node.outputs);
  }

  Graph& graph_;
  const Operator* const overwrite_ = FindOperator(fused::kOverwrite);
  const Operator* const copy_ = FindOperator("aten::copy.out");
  int place_ = 0;
};

}  // namespace

void WriteSlices(Graph& graph) { Rewriter(graph).Run(); }

}  // namespace pterun::cpu
