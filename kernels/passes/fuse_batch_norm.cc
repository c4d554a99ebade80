#include "kernels/passes/formula.h"
#include "kernels/passes/passes.h"

namespace pterun::cpu {
namespace {

// Takes in the concatenation along the channels that only this norm reads.
void AbsorbJoin(Graph& graph, int index, Node& call, ValueId input) {
  call.input("parts") = graph.AddList({input});
  const int source = graph.reads(input) == 1 ? graph.DefinitionInBlockOf(index, input) : -1;
  if (source < 0) return;
  Node& join = graph.nodes[source];
  if (!join.Calls("aten::cat.out") || graph.Number(join.input("dim")) != 1.0 ||
      !graph.ReadsStableValues(join)) {
    return;
  }
  call.input("parts") = join.input("tensors");
  join = {};
}

// Whether the call is one that a chain would take in, and not just a clamp.
bool IsArithmetic(Graph& graph, int index) {
  return index >= 0 && FormulaOf(graph, graph.nodes[index]) &&
         !PlainBoundsOf(graph, graph.nodes[index]);
}

// Next to other element-wise calls it becomes three more, and all will be one chain.
bool SpellOut(Graph& graph, int index, ValueId table) {
  Node& norm = graph.nodes[index];
  const ValueId input = norm.input("input");
  const int source = graph.reads(input) == 1 ? graph.DefinitionInBlockOf(index, input) : -1;
  const Operator *view = FindOperator("aten::view_copy.out"),
                 *select = FindOperator("aten::select_copy.int_out"),
                 *subtract = FindOperator("aten::sub.out"),
                 *multiply = FindOperator("aten::mul.out"), *add = FindOperator("aten::add.out");
  const Dims sizes = graph.StaticSizes(input);
  if (!view || !select || !subtract || !multiply || !add || sizes.size() < 2 ||
      graph.StaticSizes(norm.input("running_mean")) != Dims{sizes[1]} ||
      (source >= 0 && graph.nodes[source].Calls("aten::cat.out")) ||
      !(IsArithmetic(graph, source) || IsArithmetic(graph, graph.SoleReader(norm.outputs[0])))) {
    return false;
  }
  const auto insert = [&](const Operator* op, std::initializer_list<Graph::NamedInput> inputs) {
    return graph.InsertCall(norm, op, inputs, PTERUN_FLOAT32);
  };
  Dims shape = Dims::Filled(sizes.size(), 1);
  shape[0] = 3, shape[1] = sizes[1];
  const ValueId rows = insert(view, {{"self", table}, {"size", graph.AddInts(shape)}});
  const auto row = [&](int64_t i) {
    return insert(select, {{"self", rows}, {"dim", graph.AddInt(0)}, {"index", graph.AddInt(i)}});
  };
  const ValueId one = graph.AddInt(1);
  const ValueId centred = insert(subtract, {{"self", input}, {"other", row(0)}, {"alpha", one}});
  const ValueId scaled = insert(multiply, {{"self", centred}, {"other", row(1)}});
  norm = graph.CallFor(norm, add, {{"self", scaled}, {"other", row(2)}, {"alpha", one}},
                       {norm.outputs[0]});
  return true;
}

// Takes in the ReLU or the clamp that alone reads its result.
void AbsorbClamp(Graph& graph, Node& call) {
  const int reader = graph.SoleReader(call.outputs[0]);
  if (reader < 0) return;
  Node& next = graph.nodes[reader];
  const std::optional<Bounds> bounds = PlainBoundsOf(graph, next);
  if (!bounds || graph.OutputDType(next) != PTERUN_FLOAT32 || !graph.IsStable(next.outputs[0])) {
    return;
  }
  call.input("min") = bounds->min;
  call.input("max") = bounds->max;
  call.outputs = next.outputs;
  next = {};
}

}  // namespace

void FuseBatchNorm(Graph& graph) {
  const Operator *as_table = FindOperator(fused::kBatchNormAsTable),
                 *scale = FindOperator(fused::kScaleChannels);
  for (int index = 0; as_table && scale && index < std::ssize(graph.nodes); ++index) {
    Node& norm = graph.nodes[index];
    if (!IsConstantBatchNorm(graph, norm) || graph.DTypeOf(norm.input("input")) != PTERUN_FLOAT32) {
      continue;
    }
    const ValueId table = graph.AddTensor(PTERUN_FLOAT32);
    Node tabulate = graph.CallFor(norm, as_table, {}, {table});
    for (const char* name : {"weight", "bias", "running_mean", "running_var", "eps"}) {
      tabulate.input(name) = norm.input(name);
    }
    graph.InsertBefore(norm, tabulate);
    if (SpellOut(graph, index, table)) continue;
    Node call = graph.CallFor(norm, scale, {{"table", table}}, {norm.outputs[0]});
    AbsorbJoin(graph, index, call, norm.input("input"));
    AbsorbClamp(graph, call);
    norm = call;
  }
}

}  // namespace pterun::cpu
