#include "runtime/reader/layout_tracker.h"

#include "runtime/reader/eager_results.h"
#include "runtime/reader/eager_views.h"

namespace pterun {
namespace {

// The exporter gives these a row-major copy of any other input, which eager does not.
bool IsGivenRowMajorCopy(const Node& node) {
  return node.Calls("aten::_adaptive_avg_pool2d.out") || node.Calls("aten::avg_pool2d.out") ||
         node.Calls("aten::expand_copy.out");
}

// The same layouts under other bounds. Nothing is known of a view that does not fill its memory.
EagerLayouts Resized(DimSpan sizes, const EagerLayouts& layouts) {
  if (!layouts.FillsMemory()) return {};
  EagerLayouts resized = PreservingCopy(sizes, layouts);
  resized.is_as_traced = layouts.is_as_traced && !resized.candidates.empty();
  return resized;
}

}  // namespace

void LayoutTracker::Visit(const Node& node) {
  if (node.kind == Node::Kind::kMove) VisitMove(node.inputs[0], node.outputs[0]);
  if (node.kind == Node::Kind::kCall) VisitCall(node);
  for (const ValueId id : node.outputs) ++versions_[MemoryOf(id)];
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    if (!node.Mutates(input)) continue;
    graph_.ForEachLeaf(node.inputs[input], [&](ValueId id) {
      if (!ShapeOf(id)) return;
      ++versions_[MemoryOf(id)];
      // The file changes its copy of the view, which leaves the owner behind.
      if (!Of(id).FillsMemory()) layouts_[id] = {};
    });
  }
}

EagerLayouts LayoutTracker::Of(ValueId id) const {
  const auto found = layouts_.find(id);
  if (found == layouts_.end()) {
    EagerLayouts given = EagerLayouts::Dense(ShapeOf(id)->sizes, ShapeOf(id)->order);
    given.is_as_traced = true;
    return given;
  }
  for (const EagerLayout& layout : found->second.candidates) {
    if (layout.backing && layout.backing->version != VersionOf(layout.backing->owner)) return {};
  }
  return found->second;
}

EagerLayouts LayoutTracker::OfOperand(const Node& node, ValueId id) const {
  EagerLayouts layouts = Of(id);
  const DeclaredShape& shape = *ShapeOf(id);
  if (IsTranslated(node)) {
    // Lowering to a delegate drops clone() and contiguous(), so there may have been one here.
    const bool stays_as_traced = layouts.is_as_traced && shape.IsRowMajor();
    if (!layouts.FillsMemory()) layouts.Add(shape.sizes, PreservingCopy(shape.sizes, layouts));
    layouts.Add(shape.sizes, EagerLayouts::Dense(shape.sizes));
    layouts.is_as_traced = stays_as_traced;
  } else if (rearranged_.contains(id) && IsGivenRowMajorCopy(node)) {
    const EagerLayouts source = Of(rearranged_.at(id));
    layouts.Add(shape.sizes, Resized(shape.sizes, source));
    layouts.is_as_traced = false;
  }
  return layouts;
}

void LayoutTracker::VisitCall(const Node& call) {
  const auto has_shape = [&](ValueId id) { return ShapeOf(id) != nullptr; };
  if (call.Has(traits::kView)) {
    for (const ValueId id : call.outputs) {
      if (id != call.inputs[0]) layouts_[id] = {};
    }
    const ValueId input = call.inputs[0];
    if (!has_shape(input) || !std::ranges::all_of(call.outputs, has_shape)) return;
    const std::vector<EagerLayouts> views =
        LayoutsOfViews(graph_, call, OfOperand(call, input), VersionOf(input));
    for (size_t i = 0; i < views.size(); ++i) layouts_[call.outputs[i]] = views[i];
    return;
  }

  const bool keeps_shape =
      !call.inputs.empty() && call.outputs.size() == 1 && has_shape(call.inputs[0]) &&
      has_shape(call.outputs[0]) &&
      ShapeOf(call.inputs[0])->sizes.size() == ShapeOf(call.outputs[0])->sizes.size();
  const bool is_export =
      call.Calls("aten::_to_copy.out") && keeps_shape && call.outputs[0] < provenance_.file_values;
  if (IsTranslated(call) && keeps_shape &&
      (is_export || call.Calls("dim_order_ops::_clone_dim_order.out"))) {
    layouts_[call.outputs[0]] = OfTranslatedCopy(call);
    return;
  }
  if (call.Calls("dim_order_ops::_to_dim_order_copy.out") && keeps_shape &&
      !ShapeOf(call.inputs[0])->IsRowMajor()) {
    rearranged_[call.outputs[0]] = call.inputs[0];
  }

  std::vector<EagerOperand> operands;
  graph_.ForEachRead(call, [&](ValueId id) {
    if (has_shape(id)) operands.push_back({*ShapeOf(id), OfOperand(call, id)});
  });
  for (const ValueId id : call.outputs) {
    if (has_shape(id))
      layouts_[id] = LayoutsOfResult(graph_, call, IsTranslated(call), operands, *ShapeOf(id));
  }
}

// A backend hands over a result with a copy, and marks with one where the model may have had one.
EagerLayouts LayoutTracker::OfTranslatedCopy(const Node& copy) const {
  const ValueId from = copy.inputs[0], to = copy.outputs[0];
  const DeclaredShape& shape = *ShapeOf(to);
  EagerLayouts layouts = OfOperand(copy, from);
  if (ShapeOf(from)->sizes != shape.sizes || graph_.tensor(from)->dtype != graph_.tensor(to)->dtype)
    layouts = Resized(shape.sizes, layouts);
  Dims order = shape.order;
  if (copy.Calls("dim_order_ops::_clone_dim_order.out")) {
    order = ConstantInts(graph_, copy.input("dim_order")).value_or(order);
  }
  if (order.size() != shape.sizes.size() || !IsPermutation(order)) return {};
  const bool stays_as_traced = layouts.is_as_traced && order == Dims::Iota(order.size());
  layouts.Add(shape.sizes, EagerLayouts::Dense(shape.sizes, order));
  layouts.is_as_traced = stays_as_traced;
  return layouts;
}

// The result of a cond has a move in each branch.
void LayoutTracker::VisitMove(ValueId from, ValueId to) {
  if (!ShapeOf(to)) return;
  const DeclaredShape& shape = *ShapeOf(to);
  EagerLayouts layouts;
  if (ShapeOf(from) && ShapeOf(from)->sizes.size() == shape.sizes.size()) {
    layouts = Resized(shape.sizes, Of(from));
    layouts.is_as_traced &= ShapeOf(from)->order == shape.order;
  }
  const auto [entry, is_first] = layouts_.try_emplace(to, layouts);
  if (!is_first) entry->second.Add(shape.sizes, layouts);
}

// The builder writes an et_view for a view that a delegate is the first to read.
bool LayoutTracker::IsTranslated(const Node& node) const {
  return provenance_.delegate_instructions.contains(node.instruction) &&
         !node.Calls("executorch_prim::et_view.default");
}

int LayoutTracker::MemoryOf(ValueId id) const {
  const TensorValue* tensor = graph_.tensor(id);
  return tensor && tensor->state >= 0 ? -1 - tensor->state : id;
}

int LayoutTracker::VersionOf(ValueId id) const {
  const auto found = versions_.find(MemoryOf(id));
  return found == versions_.end() ? 0 : found->second;
}

const DeclaredShape* LayoutTracker::ShapeOf(ValueId id) const {
  const TensorValue* tensor = graph_.tensor(id);
  return tensor && tensor->shape ? &*tensor->shape : nullptr;
}

}  // namespace pterun
