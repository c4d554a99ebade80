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
    Node call = graph.CallFor(norm, scale, {{"table", table}}, {norm.outputs[0]});
    AbsorbJoin(graph, index, call, norm.input("input"));
    AbsorbClamp(graph, call);
    norm = call;
  }
}

}  // namespace pterun::cpu
