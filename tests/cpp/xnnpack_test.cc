// The Python suites check the answers of the XNNPACK programs. This checks what those programs
// cover, and what they become.

#include <filesystem>
#include <map>
#include <set>

#include "doctest/doctest.h"
#include "runtime/backends/xnnpack/schema/runtime_schema_generated.h"
#include "runtime/passes/passes.h"
#include "runtime/reader/read_method.h"

namespace pterun {
namespace {

namespace xnn = fb_xnnpack;

const std::string kFolder = "tests/fixtures/programs/";

Program Open(const std::string& name) {
  const std::string path = kFolder + name + ".pte";
  return {{path.c_str(), nullptr, 0}, {}};
}

template <typename Visit>
void ForEachDelegate(const Visit& visit) {
  for (const auto& file : std::filesystem::directory_iterator(kFolder)) {
    const std::string name = file.path().stem();
    if (!name.starts_with("xnnpack_") || file.path().extension() != ".pte") continue;
    const Program program = Open(name);
    for (const pte::BackendDelegate* delegate : Items(program.Plan("forward").delegates())) {
      const std::byte* blob = program.DelegateBlob(*delegate).data();
      constexpr size_t kHeaderSize = 32;
      visit(*xnn::GetXNNGraph(blob +
                              (flatbuffers::BufferHasIdentifier(blob, "XH00") ? kHeaderSize : 0)));
    }
  }
}

Graph Optimized(const std::string& name) {
  const Program program = Open(name);
  Graph graph = ReadMethod(program, "forward");
  Optimize(graph);
  // The graph outlives the program.
  for (const Value& value : graph.values) {
    if (value.tensor && value.tensor->storage) value.tensor->storage->Own();
  }
  return graph;
}

// Views and sizes cost nothing, and are left out.
std::map<std::string, int> Work(const Graph& graph) {
  std::map<std::string, int> counts;
  for (const Node& node : graph.nodes) {
    if (!(node.op->flags & PTERUN_OPERATOR_MAY_VIEW) && graph.tensor(node.outputs[0])) {
      ++counts[node.op->name];
    }
  }
  return counts;
}

std::set<const Storage*> Constants(const Graph& graph) {
  std::set<const Storage*> storages;
  for (const Value& value : graph.values) {
    if (value.tensor && value.tensor->storage) storages.insert(value.tensor->storage.get());
  }
  return storages;
}

size_t ConstantBytes(const Graph& graph) {
  size_t bytes = 0;
  for (const Storage* storage : Constants(graph)) bytes += storage->bytes().size();
  return bytes;
}

TEST_CASE("every kind of node is in a test program") {
  std::set<xnn::XNodeUnion> seen{xnn::XNodeUnion::NONE};
  ForEachDelegate([&](const xnn::XNNGraph& graph) {
    for (const xnn::XNode* node : *graph.xnodes()) seen.insert(node->xnode_union_type());
  });
  for (const xnn::XNodeUnion kind : xnn::EnumValuesXNodeUnion()) {
    CHECK_MESSAGE(seen.contains(kind), std::string(xnn::EnumNameXNodeUnion(kind)));
  }
}

TEST_CASE("every datatype is in a test program") {
  std::set<xnn::XNNDatatype> seen{xnn::XNNDatatype::xnn_datatype_invalid};
  ForEachDelegate([&](const xnn::XNNGraph& graph) {
    for (const xnn::XValue* value : *graph.xvalues()) {
      const auto* quantized = value->xvalue_union_as_XNNQuantizedTensorValue();
      seen.insert((quantized ? quantized->tensor_value() : value->xvalue_union_as_XNNTensorValue())
                      ->datatype());
    }
  });
  for (const xnn::XNNDatatype datatype : xnn::EnumValuesXNNDatatype()) {
    CHECK_MESSAGE(seen.contains(datatype), std::string(xnn::EnumNameXNNDatatype(datatype)));
  }
}

TEST_CASE("a delegated network is fused as the undelegated one is") {
  const Graph graph = Optimized("xnnpack_resnet");
  CHECK(Work(graph) == Work(Optimized("resnet")));
  CHECK(std::ranges::none_of(
      graph.nodes, [](const Node& node) { return node.Calls("aten::permute_copy.out"); }));
}

TEST_CASE("fusion crosses the borders of delegates, with dynamic shapes too") {
  auto work = Work(Optimized("xnnpack_encoder_dynamic"));
  CHECK(work["pterun::linear"] == 4);
  CHECK(work["aten::gelu.out"] == 0);
  CHECK(work["aten::add.out"] == 1);
}

TEST_CASE("weights are borrowed from the file until they are packed") {
  const Program program = Open("xnnpack_resnet");
  const Graph graph = ReadMethod(program, "forward");
  REQUIRE(Constants(graph).size() > 9);
  for (const Storage* storage : Constants(graph)) CHECK_NOTHROW(program.Locate(storage->bytes()));
}

// The two layers have 83 and 5 outputs, which whole vectors make at most 96 and 16. Each has its
// weights, its scales, and a float32 for its bias and another for the sum of its weights.
TEST_CASE("quantized weights keep their size") {
  CHECK(ConstantBytes(Optimized("xnnpack_int8_dynamic")) <= 112 * (72 + 4 + 8));
  CHECK(ConstantBytes(Optimized("xnnpack_int4_per_channel")) <= 112 * (72 / 2 + 4 + 8));
  CHECK(ConstantBytes(Optimized("xnnpack_int4_blocks")) <= 112 * (96 / 2 + 3 * 2 + 8));
}

TEST_CASE("a quantized weight that several delegates use is packed once") {
  const Graph graph = Optimized("xnnpack_int4_tied");
  std::map<ValueId, int> uses;
  for (const Node& node : graph.nodes) {
    if (node.op->name == std::string("pterun::quantized_linear")) ++uses[node.inputs[1]];
  }
  REQUIRE(uses.size() == 1);
  CHECK(uses.begin()->second == 3);
}

}  // namespace
}  // namespace pterun
