#include <map>
#include <ranges>
#include <set>

#include "kernels/passes/formula.h"
#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

// So few that each can have a slot, and its terms a load before them and a save after.
constexpr size_t kMaxCalls = 12;
static_assert(chain::kMaxInputs + kMaxCalls <= chain::kSlots);
static_assert(kMaxCalls * (Formula::kMaxTerms + 2) <= chain::kMaxSteps);

// The calls that lead up to one, and whose results only they read.
class Group {
 public:
  Group(Graph& graph, int last, const Formula& formula) : graph_(graph), last_(last) {
    Add(last, formula);
    // Latest first, so that all of a value's readers have had their turn before its own call.
    while (!candidates_.empty() && calls_.size() < kMaxCalls) {
      TryToAdd(candidates_.extract(std::prev(candidates_.end())).value());
    }
  }

  // One call alone is left as it is, unless it converts bytes or is large. A chain takes longer
  // to start, and then runs faster.
  bool IsWorthFusing() const {
    return calls_.size() > 1 || calls_.at(last_).stands_for_several || IsQuickerAsChain() ||
           graph_.DTypeOf(Result(last_)) != PTERUN_FLOAT32 ||
           graph_.DTypeOf(calls_.at(last_).start) != PTERUN_FLOAT32;
  }

  void Fuse(const Operator* elementwise) {
    std::vector<ValueId> inputs;
    for (const auto& [index, formula] : calls_) {
      for (const ValueId id : formula.Reads()) {
        if (outside_.contains(id) && slots_.emplace(id, inputs.size()).second) inputs.push_back(id);
      }
    }
    held_ = inputs[0];
    for (auto call = calls_.begin(); call != calls_.end(); ++call) {
      Write(call->second);
      held_ = Result(call->first);
      if (call->first != last_ && IsReadLater(std::next(call))) {
        steps_.push_back({chain::Op::kSave, slots_.emplace(held_, slots_.size()).first->second});
      }
    }
    Node fused = graph_.CallFor(
        graph_.nodes[last_], elementwise,
        {{"inputs", graph_.AddList(inputs)}, {"steps", AddSteps(graph_, steps_)}}, {Result(last_)});
    if (graph_.IsRowMajorOutput(Result(last_))) fused.input("prefers_rows") = graph_.AddBool(true);
    // An XNNPACK file turns the result of an outer product, where the model turned its factors.
    const int reader = graph_.SoleReader(Result(last_));
    if (reader >= 0 && graph_.nodes[reader].Calls("aten::permute_copy.out") &&
        graph_.IsConstant(graph_.nodes[reader].input("dims"))) {
      fused.input("order") = graph_.nodes[reader].input("dims");
    }
    for (const auto& [index, formula] : calls_) graph_.nodes[index] = {};
    graph_.nodes[last_] = fused;
  }

 private:
  using Calls = std::map<int, Formula>;  // By node.

  ValueId Result(int index) const { return graph_.nodes[index].outputs[0]; }

  bool IsQuickerAsChain() const {
    constexpr int64_t kMany = 1 << 13;
    const Shape* result = graph_.ShapeOf(Result(last_));
    // A chain only calls the kernels of these, a few vectors at a time.
    const auto is_called = [](const Formula::Term& term) {
      return term.op >= chain::Op::kLog && term.op <= chain::Op::kCos;
    };
    return result && Product(result->sizes) >= kMany &&
           std::ranges::none_of(calls_.at(last_).terms, is_called);
  }

  bool IsBytes(ValueId id) const {
    return graph_.DTypeOf(id) == PTERUN_INT8 || graph_.DTypeOf(id) == PTERUN_UINT8;
  }

  struct Origin {
    ValueId bytes;
    bool is_costly;  // Whether the way from them has an exponential or the like.
  };
  // The one tensor of bytes that a value is a function of, within `budget` calls.
  std::optional<Origin> OriginOf(ValueId id, int& budget) const {
    const int source = graph_.DefinitionInBlockOf(last_, id);
    const std::optional<Formula> formula =
        source >= 0 && budget-- > 0 ? FormulaOf(graph_, graph_.nodes[source]) : std::nullopt;
    if (!formula) return std::nullopt;
    if (IsBytes(formula->start)) return Origin{formula->start, false};
    std::optional<Origin> origin;
    for (const ValueId read : formula->Reads()) {
      const std::optional<Origin> own = OriginOf(read, budget);
      if (!own || (origin && origin->bytes != own->bytes)) return std::nullopt;
      origin = {own->bytes, own->is_costly || (origin && origin->is_costly)};
    }
    origin->is_costly |= IsCostly(*formula);
    return origin;
  }

  static bool IsCostly(const Formula& formula) {
    return std::ranges::any_of(formula.terms, [](const Formula::Term& term) {
      return term.op >= chain::Op::kSqrt && term.op < chain::Op::kRoundToQuantize;
    });
  }

  // A function from bytes to bytes runs as a table. This says whether the call that gives these
  // bytes would make a costly one part of a chain that is no table, on either side of them.
  bool WouldSpoilTable(ValueId id) const {
    if (!IsBytes(id)) return false;
    int budget = kMaxCalls;
    const std::optional<Origin> origin = OriginOf(id, budget);
    if (!IsBytes(Result(last_)) || outside_.size() > 1) return origin && origin->is_costly;
    return !origin && std::ranges::any_of(std::views::values(calls_), IsCostly);
  }

  void Add(int index, const Formula& formula) {
    calls_.emplace(index, formula);
    outside_.erase(Result(index));
    if (!formula.stands_for_several) {
      for (const ValueId id : graph_.nodes[index].inputs) ++reads_[id];
    }
    for (const ValueId id : formula.Reads()) {
      outside_.insert(id);
      if (const int source = graph_.DefinitionInBlockOf(last_, id); source >= 0) {
        candidates_.insert(source);
      }
    }
  }

  void TryToAdd(int index) {
    const Node& node = graph_.nodes[index];
    const std::optional<Formula> formula = FormulaOf(graph_, node);
    if (!formula || !graph_.ReadsStableValues(node) ||
        reads_[Result(index)] != graph_.reads(Result(index)) || WouldSpoilTable(Result(index)) ||
        outside_.size() - 1 + formula->Reads().size() > chain::kMaxInputs) {
      return;
    }
    // A result that is broadcast would be computed again for each repetition.
    const Shape *own = graph_.ShapeOf(Result(index)), *last = graph_.ShapeOf(Result(last_));
    if (!own || !last || Product(own->sizes) == Product(last->sizes)) Add(index, *formula);
  }

  // The formula with `id` as its start, if it can have that.
  static Formula StartingFrom(ValueId id, Formula formula) {
    if (formula.terms.size() == 1 && formula.terms[0].tensor == id &&
        Mirrored(formula.terms[0].op)) {
      return {id, {{*Mirrored(formula.terms[0].op), formula.start}}};
    }
    return formula;
  }

  // Whether the accumulator's value is needed for more than the start of the next call.
  bool IsReadLater(Calls::const_iterator next) const {
    const Formula first = StartingFrom(held_, next->second);
    return std::ranges::count(first.terms, held_, &Formula::Term::tensor) > 0 ||
           std::any_of(std::next(next), calls_.end(), [&](const auto& call) {
             return std::ranges::count(call.second.Reads(), held_) > 0;
           });
  }

  void Write(const Formula& given) {
    const Formula formula = StartingFrom(held_, given);
    const bool ends_silu = formula.start == held_ && formula.terms.size() == 1 &&
                           formula.terms[0].op == chain::Op::kMultiply &&
                           formula.terms[0].tensor == last_start_ && !steps_.empty() &&
                           steps_.back().op == chain::Op::kSigmoid;
    last_start_ = formula.start;
    if (ends_silu) {
      steps_.back().op = chain::Op::kSilu;
      return;
    }
    if (formula.start == held_ && formula.terms.size() == 1 &&
        formula.terms[0].op == chain::Op::kLog1p && !steps_.empty() &&
        steps_.back().op == chain::Op::kExp) {
      steps_.back().op = chain::Op::kSoftplus;
      return;
    }
    if (formula.start != held_) steps_.push_back({chain::Op::kLoad, slots_.at(formula.start)});
    for (const auto& [op, tensor, constant] : formula.terms) {
      steps_.push_back(
          {op, tensor == Formula::kNoTensor ? chain::kNoSlot : slots_.at(tensor), constant});
    }
  }

  Graph& graph_;
  const int last_;
  Calls calls_;
  std::set<int> candidates_;
  std::set<ValueId> outside_;  // What the calls read and do not give.
  std::map<ValueId, int> reads_;

  std::vector<chain::Step> steps_;
  std::map<ValueId, int32_t> slots_;
  ValueId held_;                             // In the accumulator.
  ValueId last_start_ = Formula::kNoTensor;  // Of the call that gave that.
};

// Its kernel runs these very steps, which it would otherwise make up on each call.
void WriteAsChain(Graph& graph, Node& add, const Operator* elementwise) {
  for (const ValueId id : {add.input("self"), add.input("other")}) {
    if (graph.DTypeOf(id) != PTERUN_INT8) return;
  }
  const auto number = [&](const char* name, std::optional<double> if_none = std::nullopt) {
    return graph.IsNone(add.input(name)) ? if_none : graph.Number(add.input(name));
  };
  const std::optional<double> ratio = number("ratio"), factor = number("factor"),
                              shift = number("shift");
  const std::optional<double> min = number("min", INT8_MIN), max = number("max", INT8_MAX);
  if (graph.OutputDType(add) != PTERUN_INT8 || !ratio || !factor || !shift || !min || !max) return;
  add = graph.CallFor(
      add, elementwise,
      {{"inputs", graph.AddList({add.input("self"), add.input("other")})},
       {"steps", AddSteps(graph, chain::RequantizingAdd(*ratio, *factor, *shift, *min, *max))}},
      add.outputs);
}

}  // namespace

void FuseElementwise(Graph& graph) {
  const Operator* elementwise = FindOperator(fused::kElementwise);
  if (!elementwise) return;
  for (int index = int(graph.nodes.size()) - 1; index >= 0; --index) {
    Node& node = graph.nodes[index];
    if (node.Calls("pterun::requantizing_add")) WriteAsChain(graph, node, elementwise);
    const std::optional<Formula> formula = FormulaOf(graph, node);
    if (!formula || !graph.IsStable(node.outputs[0])) continue;
    if (Group group(graph, index, *formula); group.IsWorthFusing()) group.Fuse(elementwise);
  }
}

}  // namespace pterun::cpu
