#include "runtime/reader/resolve_strides.h"

#include "runtime/reader/eager_views.h"
#include "runtime/reader/strided_call.h"
#include "runtime/registry/registry.h"

namespace pterun {
namespace {

constexpr OperatorName kAsStrided = "aten::as_strided_copy.out";

[[noreturn]] void Refuse() {
  Throw(PTERUN_ERROR_UNSUPPORTED,
        "the file does not record how the input of as_strided lay in memory, which decides the "
        "result. Export a model that calls it on x.flatten() * 1, with strides and an offset that "
        "count in x's row-major order, or that uses unfold");
}

class Resolver {
 public:
  Resolver(Graph& graph, const Provenance& provenance)
      : graph_(graph), tracker_(graph, provenance) {}

  void ResolveAll() {
    nodes_.swap(graph_.nodes);
    for (const Node& node : nodes_) {
      instruction_ = node.instruction;
      Node resolved = node;
      if (node.Calls(kAsStrided))
        WithContext([&] { return node.Describe(); }, [&] { Resolve(resolved); });
      graph_.nodes.push_back(std::move(resolved));
      tracker_.Visit(node);
      NoteBound(node);
      for (const ValueId id : node.outputs) definitions_[id] = &node;
    }
  }

 private:
  void Resolve(Node& call) {
    const ValueId input = call.input("self");
    const TensorValue* result = call.outputs.empty() ? nullptr : graph_.tensor(call.outputs[0]);
    // The kernel refuses a call without tensors.
    if (!graph_.tensor(input) || !result) return;
    if (!graph_.tensor(input)->shape || !result->shape) Refuse();
    if (Product(result->shape->sizes) == 0) return;

    const EagerLayout layout = Choose(call, *result->shape);
    if (!layout.backing) {
      const std::optional<Dims> order = AxesInOrder(SizesOf(input), layout.strides);
      if (!order) Refuse();
      call.input("self") = InOrder(input, *order);
      return;
    }
    const Backing& backing = *layout.backing;
    call.input("self") = InOrder(backing.owner, backing.order);
    if (!graph_.IsNone(call.input("storage_offset"))) return;
    call.input("storage_offset") =
        backing.offset ? graph_.AddInt(*backing.offset) : ComputeOffset(input, backing);
  }

  EagerLayout Choose(const Node& call, const DeclaredShape& result) const {
    const DeclaredShape& input = *graph_.tensor(call.input("self"))->shape;
    const EagerLayouts layouts = tracker_.Of(call.input("self"));
    const std::optional<StridedCall> strided = AtBounds(call, result);
    const bool is_exact = strided && !input.is_dynamic && !result.is_dynamic &&
                          graph_.IsConstant(call.input("stride"));
    const bool stays_inside = is_exact && graph_.IsNone(call.input("storage_offset")) &&
                              strided->Reach() < Product(input.sizes);
    std::optional<EagerLayouts> distinct;
    for (EagerLayout layout : layouts.candidates) {
      // What lies around an input without gaps makes no difference to a call that stays inside it.
      const std::optional<Dims> order = AxesInOrder(input.sizes, layout.strides);
      const Tensor view = StridedTensor(nullptr, PTERUN_UINT8, input.sizes, layout.strides);
      if (stays_inside && order && IsDense(view, *order)) layout.backing.reset();
      const EagerLayouts one{.candidates = {layout}};
      if (!distinct) distinct = one;
      distinct->Add(input.sizes, one);
    }
    if (!distinct) Refuse();
    const std::vector<EagerLayout>& candidates = distinct->candidates;
    if (candidates.size() == 1) return candidates[0];
    const EagerLayout* source =
        strided ? strided->SourceOfStrides(input.sizes, candidates) : nullptr;
    if (!source) Refuse();
    return *source;
  }

  // The call as it is when every dynamic size is at its bound.
  std::optional<StridedCall> AtBounds(const Node& call, const DeclaredShape& result) const {
    const std::vector<ValueId>& items = graph_.values[call.input("stride")].items;
    if (std::ssize(items) != result.sizes.size()) return std::nullopt;
    StridedCall strided{result.sizes, {}};
    for (const ValueId item : items) {
      const std::optional<int64_t> stride = BoundOf(item);
      if (!stride || *stride < 0) return std::nullopt;
      strided.strides.push_back(*stride);
    }
    return strided;
  }

  std::optional<int64_t> BoundOf(ValueId number) const {
    const auto found = bounds_.find(number);
    return found == bounds_.end() ? ConstantInt(graph_, number) : found->second;
  }

  // Follows the arithmetic that makes strides from sizes.
  void NoteBound(const Node& node) {
    if (node.kind != Node::Kind::kCall || node.inputs.size() != 2 || node.outputs.size() != 1)
      return;
    const std::optional<int64_t> a = BoundOf(node.inputs[0]), b = BoundOf(node.inputs[1]);
    const TensorValue* tensor = graph_.tensor(node.inputs[0]);
    int64_t bound;
    if (node.Calls("aten::sym_size.int") && tensor && tensor->shape && b >= 0 &&
        b < tensor->shape->sizes.size()) {
      bounds_[node.outputs[0]] = tensor->shape->sizes[*b];
    } else if (a && b &&
               ((node.Calls("executorch_prim::mul.Scalar") &&
                 !__builtin_mul_overflow(*a, *b, &bound)) ||
                (node.Calls("executorch_prim::add.Scalar") &&
                 !__builtin_add_overflow(*a, *b, &bound)))) {
      bounds_[node.outputs[0]] = bound;
    }
  }

  // Numbers the elements of the owner by their places in memory, takes the same views of those
  // numbers, and reads the first.
  ValueId ComputeOffset(ValueId view, const Backing& backing) {
    constexpr size_t kMaxViews = 64;
    std::vector<std::pair<const Node*, ValueId>> chain;
    for (ValueId id = view; id != backing.owner; id = chain.back().first->inputs[0]) {
      const auto found = definitions_.find(id);
      if (found == definitions_.end() || found->second->inputs.empty() ||
          found->second->Calls(kAsStrided) || chain.size() == kMaxViews) {
        Refuse();
      }
      chain.emplace_back(found->second, id);
    }
    ValueId places = NumberElements(backing);
    for (const auto& [original, wanted] : chain | std::views::reverse) {
      Node copy = *original;
      copy.inputs[0] = places;
      for (ValueId& output : copy.outputs) {
        const bool is_wanted = output == wanted;
        output = NewTensor(PTERUN_INT64);
        if (is_wanted) places = output;
      }
      graph_.nodes.push_back(std::move(copy));
    }
    for (int axis = 0; axis < SizesOf(view).size(); ++axis) {
      places = Append("aten::select_copy.int_out", {places, graph_.AddInt(0), graph_.AddInt(0)},
                      NewTensor(PTERUN_INT64));
    }
    return Append("aten::_local_scalar_dense", {places}, NewInt());
  }

  ValueId NumberElements(const Backing& backing) {
    std::vector<ValueId> sizes;
    Dims inverse = backing.order;
    for (const int64_t axis : backing.order) {
      inverse[axis] = std::ssize(sizes);
      sizes.push_back(Append("aten::sym_size.int", {backing.owner, graph_.AddInt(axis)}, NewInt()));
    }
    const ValueId count = Append("aten::sym_numel", {backing.owner}, NewInt());
    const ValueId flat = Append("aten::arange.out", {count}, NewTensor(PTERUN_INT64));
    const ValueId shaped =
        Append("aten::view_copy.out", {flat, graph_.AddList(sizes)}, NewTensor(PTERUN_INT64));
    return Append("aten::permute_copy.out", {shaped, graph_.AddInts(inverse)},
                  NewTensor(PTERUN_INT64));
  }

  // The tensor with its axes in this order.
  ValueId InOrder(ValueId id, const Dims& order) {
    if (DeclaredShape{SizesOf(id), order}.IsRowMajor()) return id;
    return Append("aten::permute_copy.out", {id, graph_.AddInts(order)},
                  NewTensor(graph_.tensor(id)->dtype));
  }

  ValueId Append(const OperatorName& name, std::vector<ValueId> inputs, ValueId output) {
    graph_.nodes.push_back({.kind = Node::Kind::kCall,
                            .op = &RequireOperator(name.name),
                            .inputs = std::move(inputs),
                            .outputs = {output},
                            .instruction = instruction_});
    return output;
  }

  ValueId NewTensor(DType dtype) {
    return graph_.AddTensor(Value::Role::kComputed, {dtype, std::nullopt});
  }
  ValueId NewInt() {
    return graph_.Add({.role = Value::Role::kComputed, .literal = {PTERUN_KIND_INT, {}}});
  }
  const Dims& SizesOf(ValueId id) const { return graph_.tensor(id)->shape->sizes; }

  Graph& graph_;
  LayoutTracker tracker_;
  std::vector<Node> nodes_;  // As they were.
  std::unordered_map<ValueId, const Node*> definitions_;
  std::unordered_map<ValueId, int64_t> bounds_;
  int instruction_ = -1;
};

}  // namespace

void ResolveStrides(Graph& graph, const Provenance& provenance) {
  if (std::ranges::any_of(graph.nodes, [](const Node& node) { return node.Calls(kAsStrided); }))
    Resolver(graph, provenance).ResolveAll();
}

}  // namespace pterun
