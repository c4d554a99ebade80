// The Python suites show that the passes keep answers right. This shows that they do something.

#include "runtime/passes/passes.h"

#include <map>

#include "doctest/doctest.h"
#include "runtime/reader/read_method.h"
#include "runtime/registry/registry.h"

namespace pterun {
namespace {

using Counts = std::map<std::string, int>;

Graph Optimized(const std::string& name) {
  const std::string path = "tests/fixtures/programs/" + name + ".pte";
  const Program program({path.c_str(), nullptr, 0}, {});
  Graph graph = ReadMethod(program, "forward");
  Optimize(graph);
  // The graph outlives the program.
  for (const Value& value : graph.values) {
    if (value.tensor && value.tensor->storage) value.tensor->storage->Own();
  }
  return graph;
}

Counts Calls(const Graph& graph) {
  Counts counts;
  for (const Node& node : graph.nodes) ++counts[node.op->name];
  return counts;
}

// A layer on an input of shape [2, 4, 4], and then a ReLU. As in a backend's graph, the results
// have no declared shapes. Each function gives the calls that the passes leave.
class Layer {
 public:
  explicit Layer(DType dtype) : dtype_(dtype) {
    graph_.inputs = {graph_.AddTensor(Value::Role::kInput, {dtype, Shape({2, 4, 4})})};
  }

  Counts Linear() { return Finish("aten::linear.out", {Zeros({3, 4}), Zeros({3})}); }

  Counts StaticBatchedProduct() {
    const ValueId weights =
        Call("aten::expand_copy.out", {Zeros({4, 3}), graph_.AddInts(Dims{2, 4, 3}), Bool(false)});
    return Finish("aten::bmm.out", {weights});
  }

  Counts Convolution(bool is_transposed) {
    const ValueId zero = graph_.AddInts(Dims{0}), one = graph_.AddInts(Dims{1});
    return Finish("aten::convolution.out", {Zeros({4, 4, 2}), Zeros({4}), one, zero, one,
                                            Bool(is_transposed), zero, graph_.AddInt(1)});
  }

 private:
  static DeclaredShape Shape(const Dims& sizes) { return {sizes, Dims::Iota(sizes.size())}; }

  ValueId Bool(bool value) {
    return graph_.Add({.literal = {PTERUN_KIND_BOOL, {.boolean = value}}});
  }

  ValueId Zeros(const Dims& sizes) {
    Buffer buffer(Product(sizes) * ElementSize(dtype_));
    std::fill_n(buffer.data(), buffer.size(), std::byte{0});
    return graph_.AddTensor(
        Value::Role::kConstant,
        {dtype_, Shape(sizes), std::make_shared<Storage>(std::move(buffer)), DenseStrides(sizes)});
  }

  ValueId Call(const char* name, std::vector<ValueId> inputs) {
    const ValueId output = graph_.AddTensor(Value::Role::kComputed, {dtype_, std::nullopt});
    graph_.nodes.push_back(
        {Node::Kind::kCall, OperatorRegistry().Find(name), std::move(inputs), {output}});
    return output;
  }

  Counts Finish(const char* name, std::vector<ValueId> parameters) {
    parameters.insert(parameters.begin(), graph_.inputs[0]);
    graph_.outputs = {{Call("aten::relu.out", {Call(name, parameters)}), Dims::Iota(3)}};
    Optimize(graph_);
    return Calls(graph_);
  }

  const DType dtype_;
  Graph graph_;
};

TEST_CASE("norms, activations and additions vanish into convolutions") {
  Counts calls = Calls(Optimized("resnet"));
  calls.erase("executorch_prim::et_view.default");
  CHECK(calls == Counts{{"aten::max_pool2d_with_indices.out", 1},
                        {"aten::mean.out", 1},
                        {"pterun::convolution", 8},
                        {"pterun::linear", 1}});
}

TEST_CASE("products absorb through views, whether shapes are static or not") {
  // With dynamic shapes the exporter writes one of the layers as a bmm by an expanded weight.
  for (const char* name : {"encoder", "encoder_dynamic"}) {
    Counts calls = Calls(Optimized(name));
    CHECK(calls["pterun::linear"] == 4);
    CHECK(calls["aten::bmm.out"] == 0);
    CHECK(calls["pterun::attention"] == 1);
    CHECK(calls["aten::gelu.out"] == 0);
    CHECK(calls["aten::add.out"] == 1);  // The positions.
  }
}

TEST_CASE("weights are packed in every dtype that computes in float32") {
  for (const DType dtype : {PTERUN_FLOAT32, PTERUN_FLOAT16, PTERUN_BFLOAT16}) {
    CHECK(Layer(dtype).Linear() == Counts{{"pterun::linear", 1}});
    CHECK(Layer(dtype).StaticBatchedProduct() == Counts{{"pterun::linear", 1}});
    for (const bool is_transposed : {false, true}) {
      CHECK(Layer(dtype).Convolution(is_transposed) == Counts{{"pterun::convolution", 1}});
    }
  }
  CHECK(Layer(PTERUN_FLOAT64).Linear() == Counts{{"aten::linear.out", 1}, {"aten::relu.out", 1}});
}

TEST_CASE("a weight that is used many times is packed once") {
  const Graph graph = Optimized("matmul");
  std::map<ValueId, int> uses;
  for (const Node& node : graph.nodes) {
    if (node.op->name == std::string("pterun::linear")) ++uses[node.inputs[1]];
  }
  CHECK(Calls(graph)["pterun::linear"] == 9);
  CHECK(uses.size() == 2);
}

}  // namespace
}  // namespace pterun
