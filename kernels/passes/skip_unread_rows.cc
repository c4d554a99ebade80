#include <map>
#include <set>

#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

// Walks back from x[:, 0] or x[:, -1] of a [batch, rows, columns], through the calls that treat
// each row apart and that nothing else needs. Those two positions also exist where an operand
// broadcasts.
class Narrower {
 public:
  Narrower(Graph& graph, int select) : graph_(graph), select_(select) {}

  void Run() {
    const Node select = graph_.nodes[select_];
    const ValueId whole = select.input("self");
    Want(whole);
    // Latest first, so that all of a value's readers have had their turn before its own call.
    while (!candidates_.empty()) Visit(candidates_.extract(std::prev(candidates_.end())).value());
    if (!has_product_) return;
    rows_[whole] = select.outputs[0];
    for (const auto& [index, call] : calls_) Write(select, index, call);
    for (const Node* node : absorbed_) graph_.nodes[node - graph_.nodes.data()] = {};
    graph_.nodes[select_] = {};
  }

 private:
  int Rank(ValueId id) const { return graph_.ShapeOf(id) ? graph_.ShapeOf(id)->sizes.size() : -1; }
  bool IsRows(ValueId id) const { return Rank(id) == 3; }
  bool IsForAllRows(ValueId id) const {
    return !graph_.DTypeOf(id) || Rank(id) == 0 || Rank(id) == 1;
  }

  void Want(ValueId id) {
    ++narrow_reads_[id];
    if (const int source = graph_.DefinitionInBlockOf(select_, id); source >= 0)
      candidates_.insert(source);
  }

  void Visit(int index) {
    const Node& node = graph_.nodes[index];
    const ValueId result = node.outputs[0];
    const auto is_needed = [&](ValueId id) {
      return !graph_.IsStable(id) || graph_.reads(id) > narrow_reads_[id];
    };
    if (!node.IsPure() || !graph_.ReadsStableValues(node) ||
        std::ranges::any_of(node.outputs, is_needed) || !IsRows(result)) {
      return;
    }
    const std::optional<Node> call = TreatsRowsApart(node) ? node : FlatProduct(node);
    if (!call) return;
    has_product_ |= IsLinear(node) || node.Has(traits::kReshape);
    calls_.emplace(index, *call);
    for (const ValueId id : call->inputs) {
      if (IsRows(id)) Want(id);
    }
  }

  bool IsLinear(const Node& node) const {
    if (node.Calls("aten::linear.out"))
      return Rank(node.input("weight")) == 2 && IsForAllRows(node.input("bias"));
    return node.Calls("pterun::quantized_weight_linear") &&
           graph_.Number(node.input("rounded_axes")).value_or(2) <= 1;
  }

  bool TreatsRowsApart(const Node& node) const {
    if (node.Has(traits::kElementwise)) {
      return std::ranges::all_of(node.inputs,
                                 [&](ValueId id) { return IsRows(id) || IsForAllRows(id); });
    }
    const bool normalizes_rows =
        node.Calls(fused::kRmsNorm) || (node.Calls("aten::native_layer_norm.out") &&
                                        graph_.Items(node.input("normalized_shape")).size() == 1);
    return (normalizes_rows || IsLinear(node)) && IsRows(node.inputs[0]);
  }

  const Node* SoleSource(ValueId id) const {
    const int index = graph_.DefinitionInBlockOf(select_, id);
    const bool fits =
        index >= 0 && graph_.reads(id) == 1 && graph_.ReadsStableValues(graph_.nodes[index]);
    return fits ? &graph_.nodes[index] : nullptr;
  }

  // The exporter writes a linear layer as a product of all the batch's rows, between two views.
  std::optional<Node> FlatProduct(const Node& view) {
    const Node* product = view.Has(traits::kReshape) ? SoleSource(view.inputs[0]) : nullptr;
    const bool adds = product && product->Calls("aten::addmm.out");
    if (adds ? !IsForAllRows(product->input("self")) : !product || !product->Calls("aten::mm.out"))
      return std::nullopt;
    const char* const left = adds ? "mat1" : "self";
    const Node* flattening = SoleSource(product->input(left));
    if (!flattening || !flattening->Has(traits::kReshape) || !IsRows(flattening->inputs[0]))
      return std::nullopt;
    const Shape &before = *graph_.ShapeOf(flattening->inputs[0]),
                &after = *graph_.ShapeOf(view.outputs[0]);
    const Dims weight = graph_.StaticSizes(product->input("mat2"));
    const bool is_known = (!before.is_dynamic && !after.is_dynamic) || before.sizes[0] == 1;
    if (!is_known || weight != Dims{before.sizes[2], after.sizes[2]} ||
        before.sizes[0] != after.sizes[0] || before.sizes[1] != after.sizes[1]) {
      return std::nullopt;
    }
    absorbed_.insert(absorbed_.end(), {product, flattening});
    Node call = *product;
    call.input(left) = flattening->inputs[0];
    call.outputs = view.outputs;
    return call;
  }

  void Write(const Node& select, int index, Node call) {
    Node& place = graph_.nodes[index];
    for (ValueId& id : call.inputs) {
      if (!IsRows(id)) continue;
      if (!rows_.contains(id)) {
        Node row = select;
        row.input("self") = id;
        row.outputs = {RowOf(id)};
        graph_.InsertBefore(place, row);
      }
      id = rows_.at(id);
    }
    for (ValueId& id : call.outputs) id = RowOf(id);
    place = std::move(call);
  }

  ValueId RowOf(ValueId id) {
    const auto [entry, is_new] = rows_.try_emplace(id);
    if (is_new) entry->second = graph_.AddTensor(graph_.DTypeOf(id).value_or(PTERUN_FLOAT32));
    return entry->second;
  }

  Graph& graph_;
  const int select_;
  std::set<int> candidates_;
  std::map<ValueId, int> narrow_reads_;
  std::map<int, Node> calls_;  // By the node whose place each takes.
  std::vector<const Node*> absorbed_;
  bool has_product_ = false;
  std::map<ValueId, ValueId> rows_;
};

bool SelectsAnEndRow(const Graph& graph, const Node& node) {
  if (!node.Calls("aten::select_copy.int_out") || !graph.IsStable(node.outputs[0])) return false;
  const Shape* shape = graph.ShapeOf(node.input("self"));
  const std::optional<double> axis = graph.Number(node.input("dim")),
                              index = graph.Number(node.input("index"));
  return shape && shape->sizes.size() == 3 && shape->sizes[1] > 1 &&
         (axis == 1.0 || axis == -2.0) && (index == 0.0 || index == -1.0);
}

}  // namespace

void SkipUnreadRows(Graph& graph) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    if (SelectsAnEndRow(graph, graph.nodes[index])) Narrower(graph, index).Run();
  }
}

}  // namespace pterun::cpu
