// The Python suites show that the passes keep answers right. This shows that they do something.

#include "runtime/passes/passes.h"

#include <map>

#include "doctest/doctest.h"
#include "runtime/reader/read_method.h"

namespace pterun {
namespace {

using Counts = std::map<std::string, int>;

Graph Optimized(const std::string& name) {
  const std::string path = "tests/fixtures/programs/" + name + ".pte";
  const Program program({path.c_str(), nullptr, 0}, {});
  Graph graph = ReadMethod(program, "forward");
  Optimize(graph);
  return graph;
}

Counts Calls(const Graph& graph) {
  Counts counts;
  for (const Node& node : graph.nodes) ++counts[node.op->name];
  return counts;
}

TEST_CASE("norms, activations and additions vanish into convolutions") {
  Counts calls = Calls(Optimized("resnet"));
  calls.erase("executorch_prim::et_view.default");
  CHECK(calls == Counts{{"aten::max_pool2d_with_indices.out", 1},
                        {"aten::mean.out", 1},
                        {"pterun::convolution", 8},
                        {"pterun::linear", 1}});
}

TEST_CASE("products absorb through views, whether shapes are static or not") {
  Counts calls = Calls(Optimized("encoder"));
  CHECK(calls["pterun::linear"] == 4);
  CHECK(calls["aten::gelu.out"] == 0);
  CHECK(calls["aten::add.out"] == 2);  // The positions and the mask.

  // Here the exporter writes one of the layers as a bmm, which keeps its bias and its residual.
  calls = Calls(Optimized("encoder_dynamic"));
  CHECK(calls["pterun::linear"] == 3);
  CHECK(calls["aten::gelu.out"] == 0);
  CHECK(calls["aten::add.out"] == 4);
}

TEST_CASE("a weight that is used many times is packed once") {
  const Graph graph = Optimized("matmul");
  std::map<ValueId, int> uses;
  for (const Node& node : graph.nodes) {
    if (node.Calls("pterun::linear")) ++uses[node.inputs[1]];
  }
  CHECK(Calls(graph)["pterun::linear"] == 9);
  CHECK(uses.size() == 2);
}

}  // namespace
}  // namespace pterun
