// Makes one launch of element-wise calls that feed each other. A group may also hold one
// concatenation of two parts, as the rotation in a rotary embedding has.

#include <map>
#include <set>

#include "runtime/backends/cuda/passes/passes.h"
#include "runtime/backends/cuda/passes/piece.h"

namespace pterun::cuda {
namespace {

using chain::Side;
using Operand = Formula::Operand;

// The calls that lead up to one, and whose results only they read.
class Group {
 public:
  Group(Graph& graph, const PieceMaker& maker, int last, bool is_integer)
      : graph_(graph), maker_(maker), last_(last), is_integer_(is_integer) {
    std::optional<Piece> piece = maker.MakeLast(last, is_integer);
    if (!piece || !TryToAdd(last, *piece)) return;
    // Latest first, so that all of a value's readers have had their turn before its own call.
    while (!candidates_.empty() && pieces_.size() < chain::kMaxSteps) {
      Consider(candidates_.extract(std::prev(candidates_.end())).value());
    }
  }

  size_t size() const { return pieces_.size(); }

  void Fuse(const Operator* fused) {
    const Whole whole = Join();
    const std::optional<Piece::Stack>& stack = pieces_.at(last_).stack;
    const auto list = [&](Side side) {
      std::vector<ValueId> ids;
      for (const auto& [own_side, id] : whole.inputs) {
        if (own_side == side) ids.push_back(id);
      }
      return graph_.AddList(ids);
    };
    const Node call = graph_.CallFor(graph_.nodes[last_], fused,
                                     {{"inputs", list(Side::kBoth)},
                                      {"first", list(Side::kFirst)},
                                      {"second", list(Side::kSecond)},
                                      {"axis", graph_.AddInt(joined_axis_.value_or(0))},
                                      {"stacked_size", stack ? StackedSize(*stack) : graph_.None()},
                                      {"terms", graph_.AddInts(whole.formula.Write())},
                                      {"is_integer", graph_.AddBool(is_integer_)}},
                                     {Result(last_)});
    for (const auto& [index, piece] : pieces_) graph_.nodes[index] = {};
    for (size_t i = 0; stack && i < stack->views.size(); ++i) graph_.nodes[stack->views[i]] = {};
    graph_.nodes[last_] = call;
  }

 private:
  using Input = std::pair<Side, ValueId>;
  struct Whole {
    Formula formula;
    std::vector<Input> inputs{};  // By side, and then by their first use.
  };
  struct Readers {
    int count = 0;
    std::set<Side> sides;
  };

  ValueId Result(int index) const { return graph_.nodes[index].outputs[0]; }

  ValueId StackedSize(const Piece::Stack& stack) {
    return stack.part_size ? *stack.part_size : graph_.AddList({});
  }

  void Consider(int index) {
    const Node& node = graph_.nodes[index];
    std::optional<Piece> piece = maker_.Make(node, is_integer_);
    if (!piece || !graph_.ReadsStableValues(node)) return;
    const Readers& readers = readers_[Result(index)];
    if (readers.count != graph_.reads(Result(index)) || readers.sides.size() != 1) return;
    piece->side = *readers.sides.begin();
    // A result that is broadcast is computed again for each repetition, which is cheaper than a
    // launch only if its steps are.
    const Shape *own = graph_.ShapeOf(Result(index)), *last = graph_.ShapeOf(Result(last_));
    const bool is_repeated = own && last && 2 * Product(own->sizes) < Product(last->sizes);
    const bool is_cheap =
        std::ranges::all_of(piece->formula.terms, chain::SuitsQuads, &Formula::Term::op);
    if ((is_cheap || !is_repeated) && !(piece->joined_axis && joined_axis_))
      TryToAdd(index, *piece);
  }

  bool TryToAdd(int index, const Piece& piece) {
    pieces_.emplace(index, piece);
    if (const Whole whole = Join(); !whole.formula.Assemble(whole.inputs.size())) {
      pieces_.erase(index);
      return false;
    }
    if (piece.joined_axis) joined_axis_ = piece.joined_axis;
    for (size_t i = 0; i < piece.reads.size(); ++i) {
      Readers& readers = readers_[piece.reads[i]];
      ++readers.count;
      readers.sides.insert(piece.SideOfRead(i));
      const int source = graph_.DefinitionInBlockOf(last_, piece.reads[i]);
      if (source >= 0) candidates_.insert(source);
    }
    return true;
  }

  // A constant of one element, if broadcasting with it adds no axes to the piece's other operands.
  std::optional<double> Immediate(const Piece& piece, ValueId id) const {
    const std::optional<double> number = graph_.OneNumber(id);
    const auto covers = [&](ValueId other) {
      const Shape* shape = graph_.ShapeOf(other);
      return !graph_.OneNumber(other) &&
             (shape ? shape->sizes.size() : 0) >= graph_.ShapeOf(id)->sizes.size();
    };
    return number && !piece.joined_axis && std::ranges::any_of(piece.reads, covers) ? number
                                                                                    : std::nullopt;
  }

  Whole Join() const {
    Whole whole{{is_integer_}};
    std::map<ValueId, Operand> results;
    for (const auto& [index, piece] : pieces_) results[Result(index)] = {};
    for (const Side side : {Side::kBoth, Side::kFirst, Side::kSecond}) {
      for (const auto& [index, piece] : pieces_) {
        for (size_t i = 0; i < piece.reads.size(); ++i) {
          const Input input{side, piece.reads[i]};
          if (piece.SideOfRead(i) == side && !results.contains(input.second) &&
              !Immediate(piece, input.second) && std::ranges::count(whole.inputs, input) == 0) {
            whole.inputs.push_back(input);
          }
        }
      }
    }
    for (const auto& [index, piece] : pieces_) {
      const int64_t first_term = std::ssize(whole.formula.terms);
      const auto moved = [&](Operand operand) -> Operand {
        if (operand.kind == Operand::Kind::kTerm) operand.value += first_term;
        if (operand.kind != Operand::Kind::kInput) return operand;
        const ValueId id = piece.reads[operand.value];
        if (results.contains(id)) return results[id];
        if (const auto number = Immediate(piece, id)) return whole.formula.Constant(*number);
        const Input input{piece.SideOfRead(operand.value), id};
        return {operand.kind, std::ranges::find(whole.inputs, input) - whole.inputs.begin()};
      };
      for (const auto& [op, operands] : piece.formula.terms) {
        whole.formula.Add(op, moved(operands[0]), moved(operands[1]), moved(operands[2]));
      }
      // Each result is rounded as if it were stored, so fusing changes no bit of the last.
      const Operand result = moved(piece.result);
      results[Result(index)] = index == last_ || piece.is_exact
                                   ? result
                                   : whole.formula.Cast(result, *graph_.DTypeOf(Result(index)));
    }
    whole.formula.Return(results[Result(last_)]);
    return whole;
  }

  Graph& graph_;
  const PieceMaker& maker_;
  const int last_;
  const bool is_integer_;
  std::map<int, Piece> pieces_;  // By node.
  std::set<int> candidates_;
  std::map<ValueId, Readers> readers_;
  std::optional<int64_t> joined_axis_;
};

}  // namespace

pterun_error* FuseElementwise(pterun_graph* handle, void*) {
  return Guard([&] {
    Graph graph(handle);
    const PieceMaker maker(graph, handle);
    const Operator* fused = FindOperator(kFusedElementwise);
    for (int index = int(graph.nodes.size()) - 1; fused && index >= 0; --index) {
      const Node& node = graph.nodes[index];
      if (node.outputs.size() != 1 || !graph.IsStable(node.outputs[0])) continue;
      // Logic on bools suits both types.
      Group floats(graph, maker, index, false), integers(graph, maker, index, true);
      Group& larger = integers.size() > floats.size() ? integers : floats;
      if (larger.size() > 1) larger.Fuse(fused);
    }
    graph.Commit();
  });
}

}  // namespace pterun::cuda
