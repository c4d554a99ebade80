#include "runtime/backends/cuda/passes/piece.h"

namespace pterun::cuda {

std::optional<Piece> PieceMaker::Make(const Node& node, bool is_integer) const {
  if (!node.op || !graph_.OutputDType(node)) return std::nullopt;
  if (node.Calls("aten::cat.out")) return Join(node, 0, is_integer);
  if (!node.Has(traits::kElementwise | traits::kCopy)) return std::nullopt;
  const Rule* rule = FindRule(node.op->name, node.inputs.size());
  try {
    return rule ? Translate(*rule, node, is_integer) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // The call is left for its operator to make, or to refuse.
  }
}

std::optional<Piece> PieceMaker::MakeLast(int index, bool is_integer) const {
  const Node& node = graph_.nodes[index];
  if (node.Calls("aten::stack.out") && graph_.OutputDType(node)) {
    std::optional<Piece> piece = Join(node, 1, is_integer);
    if (!piece || piece->joined_axis != -1) return std::nullopt;
    piece->stack.emplace();
    return piece;
  }
  std::optional<Piece> piece = Make(node, is_integer);
  if (piece && piece->joined_axis == -1) SkipViews(index, *piece);
  return piece;
}

std::optional<Piece> PieceMaker::Join(const Node& node, int new_axes, bool is_integer) const {
  using Kind = Formula::Operand::Kind;
  const std::vector<ValueId>& parts = graph_.Items(node.input("tensors"));
  const std::optional<pterun_value> axis = Literal(node.input("dim"));
  const DType dtype = *graph_.OutputDType(node);
  const int rank = Rank(node.outputs[0]);
  const auto fits = [&](ValueId id) {
    return graph_.DTypeOf(id) == dtype && Rank(id) + new_axes == rank;
  };
  // With one axis, a part of shape [0] would stand for nothing.
  if (parts.size() != 2 || !std::ranges::all_of(parts, fits) || rank < 2) return std::nullopt;
  if (IsComplex(dtype) || dtype == PTERUN_FLOAT64 || IsFloating(dtype) == is_integer) {
    return std::nullopt;
  }
  if (!axis || axis->kind != PTERUN_KIND_INT || axis->as.integer < -rank ||
      axis->as.integer >= rank) {
    return std::nullopt;
  }
  Formula formula{is_integer};
  const auto result = formula.Add(chain::Op::kJoin, {Kind::kInput, 0}, {Kind::kInput, 1});
  return Piece{formula, parts, result, true, (axis->as.integer + rank) % rank - rank};
}

// Exporters write a stack as a concatenation of views that add a last axis.
void PieceMaker::SkipViews(int index, Piece& piece) const {
  Piece::Stack stack;
  std::vector<ValueId> reads;
  std::vector<std::optional<double>> sizes[2];
  for (const ValueId part : piece.reads) {
    if (graph_.SoleReader(part) != index) return;
    const int source = graph_.DefinitionInBlockOf(index, part);
    const Node& view = graph_.nodes[source];
    const bool reshapes = view.Has(traits::kReshape);
    if (!(reshapes || view.Calls("aten::unsqueeze_copy.out")) || !graph_.ReadsStableValues(view)) {
      return;
    }
    const ValueId input = view.inputs[0];
    if (Rank(input) + 1 != Rank(part) || graph_.DTypeOf(input) != graph_.DTypeOf(part)) return;
    Dims longer = graph_.ShapeOf(input)->sizes;
    longer.push_back(1);
    if (longer != graph_.ShapeOf(part)->sizes) return;
    if (reshapes) {
      stack.part_size = view.input("size");
      if (!graph_.IsConstant(*stack.part_size) || graph_.ItemFromEnd(*stack.part_size, 0) != 1)
        return;
      for (const ValueId size : graph_.Items(*stack.part_size)) {
        sizes[reads.size()].push_back(graph_.Number(size));
      }
    } else if (const auto axis = graph_.Number(view.input("dim"));
               axis != -1 && axis != Rank(input)) {
      return;
    }
    stack.views.push_back(source);
    reads.push_back(input);
  }
  if (sizes[0] != sizes[1]) return;
  piece.reads = reads;
  piece.stack = stack;
}

// A rule reads a call, so this makes one whose tensors have only their dtypes and ranks.
std::optional<Piece> PieceMaker::Translate(const Rule& rule, const Node& node,
                                           bool is_integer) const {
  std::vector<ValueId> ids = node.inputs;
  ids.push_back(node.outputs[0]);
  std::vector<Tensor> tensors(ids.size());
  std::vector<pterun_value> values(ids.size());
  std::vector<pterun_value*> pointers;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (const std::optional<DType> dtype = graph_.DTypeOf(ids[i])) {
      if (Rank(ids[i]) < 0 && rule.typing == Rule::Typing::kComparison) return std::nullopt;
      tensors[i] = {nullptr, *dtype, std::max(Rank(ids[i]), 0), {}, {}};
      values[i] = {PTERUN_KIND_TENSOR, {.tensor = &tensors[i]}};
    } else if (const std::optional<pterun_value> literal = Literal(ids[i])) {
      values[i] = *literal;
    } else if (rule.typing != Rule::Typing::kConversion) {  // Which ignores its list of axes.
      return std::nullopt;
    }
    pointers.push_back(&values[i]);
  }
  pterun_call call{pointers.data(), node.inputs.size(), &pointers.back(), 1, {}, {}, {}, 0};
  const Translation translation(rule, Call(&call), is_integer);
  if (translation.formula.is_integer != is_integer || translation.arguments.empty()) {
    return std::nullopt;
  }
  // A rule's view reshapes its parameters, which then do not simply broadcast.
  if (rule.view && translation.arguments != std::vector<size_t>{0}) return std::nullopt;
  Piece piece{translation.formula, {}, translation.result, translation.is_exact};
  for (const size_t argument : translation.arguments) piece.reads.push_back(ids[argument]);
  return piece;
}

int PieceMaker::Rank(ValueId id) const {
  return graph_.ShapeOf(id) ? graph_.ShapeOf(id)->sizes.size() : -1;
}

std::optional<pterun_value> PieceMaker::Literal(ValueId id) const {
  if (graph_.IsNone(id)) return pterun_value{};
  pterun_value_description given{};
  given.struct_size = sizeof(given);
  Check(pterun_graph_describe_value(handle_, id, &given));
  const bool is_literal = given.kind != PTERUN_KIND_TENSOR && given.kind != PTERUN_KIND_LIST;
  if (!is_literal || !given.is_constant) return std::nullopt;
  return pterun_value{given.kind, given.literal.as};
}

}  // namespace pterun::cuda
