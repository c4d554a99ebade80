#include "runtime/reader/resolve_strides.h"

#include <unordered_map>

#include "runtime/graph/usage.h"
#include "runtime/registry/registry.h"

namespace pterun {
namespace {

constexpr std::string_view kAsStrided = "aten::as_strided_copy.out";
constexpr size_t kOffset = 3;

// Views in PyTorch that start at their input's first element, and those that may not.
constexpr std::string_view kWholeViews[] = {
    "aten::alias_copy.out",     "aten::detach_copy.out",        "aten::expand_copy.out",
    "aten::permute_copy.out",   "aten::squeeze_copy.dim_out",   "aten::squeeze_copy.dims_out",
    "aten::t_copy.out",         "aten::transpose_copy.int_out", "aten::unfold_copy.out",
    "aten::unsqueeze_copy.out", "aten::view_copy.out",          "executorch_prim::et_view.default",
};
constexpr std::string_view kPartViews[] = {
    "aten::diagonal_copy.out",     "aten::select_copy.int_out",       "aten::slice_copy.Tensor_out",
    "aten::split_copy.Tensor_out", "aten::split_with_sizes_copy.out", "aten::unbind_copy.int_out",
};

// Where a tensor lies.
struct Origin {
  ValueId owner;  // Of the memory. A call's own offset counts from its first element.
  // For a call that gives no offset: the tensor starts `offset` elements into `start`, or at its
  // first if that is -1. This is exact unless `start` is a part of `owner` that has gaps.
  ValueId start;
  ValueId offset = -1;
};

bool StartsAtZero(const Graph& graph, const Node& view) {
  const bool has_start =
      view.Calls("aten::slice_copy.Tensor_out") || view.Calls("aten::select_copy.int_out");
  return has_start && (graph.IsNone(view.inputs[2]) || graph.ConstantNumber(view.inputs[2]) == 0.0);
}

// Appends a call that puts the tensor's axes in the order that the file declares for its memory.
ValueId InMemoryOrder(Graph& graph, ValueId id, int instruction) {
  const TensorValue& tensor = *graph.tensor(id);
  const pterun_operator* permute = OperatorRegistry().Find("aten::permute_copy.out");
  if (!permute || !tensor.shape || tensor.shape->IsRowMajor()) return id;
  const ValueId permuted = graph.AddTensor(Value::Role::kComputed, {tensor.dtype, std::nullopt});
  graph.nodes.push_back({.kind = Node::Kind::kCall,
                         .op = permute,
                         .inputs = {id, graph.AddInts(tensor.shape->order)},
                         .outputs = {permuted},
                         .instruction = instruction});
  return permuted;
}

}  // namespace

void ResolveStrides(Graph& graph) {
  if (std::ranges::none_of(graph.nodes, [](const Node& node) { return node.Calls(kAsStrided); }))
    return;
  const Usage usage(graph);
  std::unordered_map<ValueId, Origin> origins;
  std::vector<Node> nodes;
  nodes.swap(graph.nodes);
  for (Node& node : nodes) {
    const auto calls = [&](std::string_view name) { return node.Calls(name); };
    const bool is_part = std::ranges::any_of(kPartViews, calls);
    if ((is_part || calls(kAsStrided) || std::ranges::any_of(kWholeViews, calls)) &&
        graph.tensor(node.inputs[0])) {
      const ValueId input = node.inputs[0];
      Origin origin = origins.contains(input) ? origins.at(input) : Origin{input, input};
      if (calls(kAsStrided)) {
        if (!graph.IsNone(node.inputs[kOffset]))
          origin = {origin.owner, origin.owner, node.inputs[kOffset]};
        node.inputs[0] = InMemoryOrder(graph, origin.start, node.instruction);
        if (origin.offset >= 0) node.inputs[kOffset] = origin.offset;
      }
      const bool moves_start = is_part && !StartsAtZero(graph, node);
      for (const ValueId output : node.outputs) {
        if (graph.tensor(output) && usage.IsStable(output))
          origins[output] = moves_start ? Origin{origin.owner, output} : origin;
      }
    }
    graph.nodes.push_back(std::move(node));
  }
}

}  // namespace pterun
