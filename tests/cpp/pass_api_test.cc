// pterun/operator.h and pterun/pass.h: what a plugin's pass sees, and the mistakes that it is told
// of.

#include <cstdlib>
#include <functional>

#include "doctest/doctest.h"
#include "pterun/pass.h"
#include "runtime/passes/passes.h"
#include "runtime/registry/registry.h"

namespace pterun {
namespace {

using doctest::Contains;
using Ids = std::vector<ValueId>;
using Names = std::vector<std::string>;

std::function<void(pterun_graph*)> current_pass;

pterun_error* RunCurrentPass(pterun_graph* graph, void*) {
  return Guard([&] { current_pass(graph); });
}

constexpr pterun_pass kPass{sizeof(pterun_pass), "under_test",   "toy",
                            PTERUN_STAGE_LOWER,  RunCurrentPass, nullptr};

const pterun_operator_definition* Find(const char* name) {
  const pterun_operator_definition* op;
  Check(pterun_find_operator(name, &op));
  return op;
}

pterun_node NodeOf(const char* name, const Ids& inputs, const Ids& outputs) {
  return {sizeof(pterun_node),
          Find(name),
          inputs.data(),
          inputs.size(),
          outputs.data(),
          outputs.size(),
          0,
          0};
}

void Set(pterun_graph* graph, size_t index, const char* name, const Ids& inputs,
         const Ids& outputs) {
  const pterun_node node = NodeOf(name, inputs, outputs);
  Check(pterun_graph_set_node(graph, index, &node));
}

void Insert(pterun_graph* graph, size_t before, const char* name, const Ids& inputs,
            const Ids& outputs) {
  const pterun_node node = NodeOf(name, inputs, outputs);
  Check(pterun_graph_insert_node(graph, before, &node));
}

ValueId AddTensor(pterun_graph* graph) {
  ValueId id;
  Check(pterun_graph_add_tensor(graph, PTERUN_FLOAT32, &id));
  return id;
}

pterun_value_description Describe(pterun_graph* graph, ValueId id) {
  pterun_value_description description{};
  description.struct_size = sizeof(description);
  Check(pterun_graph_describe_value(graph, id, &description));
  return description;
}

// result = relu(product), where product = input * weight, and then a label.
struct Example {
  Example() {
    Check(pterun_register_pass(&kPass));
    graph.inputs = {input};
    graph.outputs = {{result, {0}}};
    graph.nodes = {
        {Node::Kind::kCall, &RequireOperator("aten::mul.out"), {input, weight}, {product}},
        {Node::Kind::kCall, &RequireOperator("aten::relu.out"), {product}, {result}},
        {.kind = Node::Kind::kLabel, .label = 0}};
  }

  ValueId AddThrees() {
    Buffer buffer(2 * sizeof(float));
    std::fill_n(reinterpret_cast<float*>(buffer.data()), 2, 3.0f);
    return graph.AddTensor(
        Value::Role::kConstant,
        {PTERUN_FLOAT32, shape, std::make_shared<Storage>(std::move(buffer)), {1}});
  }

  Names Run(std::function<void(pterun_graph*)> pass, const char* device = "toy") {
    current_pass = std::move(pass);
    Optimize(graph, {.device = device, .precision = PTERUN_PRECISION_BF16});
    Names calls;
    for (const Node& node : graph.nodes) {
      if (node.op) calls.push_back(node.op->name);
    }
    return calls;
  }

  Graph graph;
  const DeclaredShape shape{{2}, {0}};
  const ValueId input = graph.AddTensor(Value::Role::kInput, {PTERUN_FLOAT32, shape});
  const ValueId weight = AddThrees();
  const ValueId unread = AddThrees();
  const ValueId product = graph.AddTensor(Value::Role::kComputed, {PTERUN_FLOAT32, std::nullopt});
  const ValueId result = graph.AddTensor(Value::Role::kComputed, {PTERUN_FLOAT32, shape});
  const ValueId no = graph.AddBool(false);
};

TEST_CASE_FIXTURE(Example, "a pass sees the nodes and the values") {
  bool has_run = false;
  Run([&](pterun_graph* handle) {
    pterun_graph_info info{sizeof(info), 0, 0};
    Check(pterun_graph_get_info(handle, &info));
    CHECK(info.node_count == 3);
    CHECK(info.precision == PTERUN_PRECISION_BF16);

    pterun_node node = NodeOf("aten::neg.out", {}, {});
    Check(pterun_graph_get_node(handle, 0, &node));
    CHECK(node.op == Find("aten::mul.out"));
    CHECK(Ids(node.inputs, node.inputs + node.input_count) == Ids{input, weight});
    Check(pterun_graph_get_node(handle, 2, &node));
    CHECK(node.op == nullptr);
    CHECK(node.block == 1);

    const pterun_value_description computed = Describe(handle, product);
    CHECK(computed.is_stable);
    CHECK(computed.definition == 0);
    CHECK(computed.sole_reader == 1);
    CHECK(computed.declaration.rank == -1);
    CHECK(static_cast<const float*>(Describe(handle, weight).data)[1] == 3);
    CHECK(Describe(handle, unread).data == nullptr);
    has_run = true;
  });
  CHECK(has_run);
}

TEST_CASE_FIXTURE(Example, "a pass can tell which outputs are wanted row-major") {
  const DeclaredShape by_columns{{2, 2}, {1, 0}};
  const ValueId matrix = graph.AddTensor(Value::Role::kInput, {PTERUN_FLOAT32, by_columns});
  graph.inputs.push_back(matrix);
  graph.outputs.push_back({matrix, by_columns.order});
  bool has_run = false;
  Run([&](pterun_graph* handle) {
    CHECK_FALSE(Describe(handle, matrix).is_row_major_output);
    CHECK_FALSE(Describe(handle, product).is_row_major_output);
    CHECK(Describe(handle, result).is_row_major_output);
    has_run = true;
  });
  CHECK(has_run);
}

TEST_CASE_FIXTURE(Example, "inserted calls keep their order, and those on constants are folded") {
  ValueId negated;
  const Names calls = Run([&](pterun_graph* handle) {
    negated = AddTensor(handle);
    const ValueId first = AddTensor(handle), second = AddTensor(handle);
    Insert(handle, 1, "aten::exp.out", {product}, {first});
    Insert(handle, 0, "aten::neg.out", {weight}, {negated});
    Insert(handle, 1, "aten::abs.out", {first}, {second});
    Set(handle, 0, "aten::mul.out", {input, negated}, {product});
    Set(handle, 1, "aten::relu.out", {second}, {result});
  });
  CHECK(calls == Names{"aten::mul.out", "aten::exp.out", "aten::abs.out", "aten::relu.out"});
  CHECK(*reinterpret_cast<const float*>(graph.tensor(negated)->storage->bytes().data()) == -3);
}

TEST_CASE("a pass runs only for its device, and only if it is not disabled") {
  const auto refuse = [](pterun_graph*) { Throw(PTERUN_ERROR_UNSUPPORTED, "it ran"); };
  CHECK_THROWS_WITH(Example().Run(refuse), "the pass under_test: it ran");
  CHECK(Example().Run(refuse, "cpu") == Names{"pterun::elementwise"});
  CHECK(Example().Run(refuse, "other") == Names{"aten::mul.out", "aten::relu.out"});
  for (const char* setting : {"under_test", "pack_weights,under_test", "all"}) {
    setenv("PTERUN_DISABLE_PASSES", setting, 1);
    CHECK_NOTHROW(Example().Run(refuse));
  }
  unsetenv("PTERUN_DISABLE_PASSES");
}

TEST_CASE("what a pass writes is checked") {
  using Mistake = void (*)(const Example&, pterun_graph*);
  const std::pair<const char*, Mistake> mistakes[] = {
      {"there is no node 3",
       [](const Example&, pterun_graph* g) { Check(pterun_graph_remove_node(g, 3)); }},
      {"there is no node 4",
       [](const Example& e, pterun_graph* g) {
         Insert(g, 4, "aten::neg.out", {e.input}, {AddTensor(g)});
       }},
      {"node 2 is control flow",
       [](const Example&, pterun_graph* g) { Check(pterun_graph_remove_node(g, 2)); }},
      {"there is no value -1",
       [](const Example& e, pterun_graph* g) { Set(g, 1, "aten::neg.out", {-1}, {e.result}); }},
      {"there is no value 99",
       [](const Example& e, pterun_graph* g) { Set(g, 1, "aten::neg.out", {e.input}, {99}); }},
      {"takes 2 arguments, but is given 1",
       [](const Example& e, pterun_graph* g) {
         Set(g, 1, "aten::mul.out", {e.input}, {e.result});
       }},
      {"no operator is named 'aten::rleu.out'",
       [](const Example&, pterun_graph*) { Find("aten::rleu.out"); }},
      {"value 1 cannot be written",
       [](const Example& e, pterun_graph* g) {
         Set(g, 1, "aten::neg.out", {e.input}, {e.weight});
       }},
      {"is an output and another argument",
       [](const Example& e, pterun_graph* g) {
         Set(g, 1, "aten::neg.out", {e.product}, {e.product});
       }},
      {"it writes to a constant",
       [](const Example& e, pterun_graph* g) {
         Insert(g, 0, "aten::copy_", {e.weight, e.input, e.no}, {});
       }},
      {"a constant that has been freed",
       [](const Example& e, pterun_graph* g) {
         Set(g, 1, "aten::neg.out", {e.unread}, {e.result});
       }},
      {"reads value 3 before it is defined",
       [](const Example&, pterun_graph* g) { Check(pterun_graph_remove_node(g, 0)); }},
      {"reads value 4 before it is defined",
       [](const Example& e, pterun_graph* g) {
         Set(g, 0, "aten::neg.out", {e.result}, {e.product});
       }},
      {"nothing defines output 0",
       [](const Example&, pterun_graph* g) { Check(pterun_graph_remove_node(g, 1)); }},
      {"a list holds a list",
       [](const Example& e, pterun_graph* g) {
         ValueId inner, outer;
         Check(pterun_graph_add_list(g, &e.input, 1, &inner));
         Check(pterun_graph_add_list(g, &inner, 1, &outer));
         Set(g, 1, "aten::neg.out", {outer}, {e.result});
       }},
      {"no registered operator",
       [](const Example&, pterun_graph* g) {
         pterun_node node = NodeOf("aten::neg.out", {}, {});
         node.op = nullptr;
         Check(pterun_graph_set_node(g, 1, &node));
       }},
      {"must be sizeof(pterun_node)",
       [](const Example&, pterun_graph* g) {
         pterun_node node{};
         Check(pterun_graph_get_node(g, 0, &node));
       }},
      {"only a backend may",
       [](const Example& e, pterun_graph* g) {
         Check(pterun_graph_add_call(g, "aten::neg.out", &e.input, 1, &e.result, 1));
       }},
  };
  for (const auto& [message, mistake] : mistakes) {
    Example example;
    CHECK_THROWS_WITH(example.Run([&](pterun_graph* graph) { mistake(example, graph); }),
                      Contains(message));
  }
}

TEST_CASE("a pass's declaration is checked") {
  const auto add = [](const auto& change) {
    pterun_pass pass = kPass;
    change(pass);
    Check(pterun_register_pass(&pass));
  };
  CHECK_NOTHROW(add([](pterun_pass&) {}));
  CHECK_THROWS_WITH(add([](pterun_pass& pass) { pass.user_data = &pass; }),
                    Contains("has registered other code"));
  CHECK_THROWS_WITH(add([](pterun_pass& pass) { pass.name = "a,b"; }), Contains("cannot be named"));
  CHECK_THROWS_WITH(add([](pterun_pass& pass) { pass.name = "all"; }), Contains("cannot be named"));
  CHECK_THROWS_WITH(add([](pterun_pass& pass) { pass.stage = 3; }), Contains("does not exist"));
  CHECK_THROWS_WITH(add([](pterun_pass& pass) { pass.run = nullptr; }), Contains("its functions"));
  CHECK_THROWS_WITH(add([](pterun_pass& pass) { pass.struct_size = 0; }),
                    Contains("struct_size is 0"));
}

TEST_CASE("a struct from newer headers is accepted unless it uses its newer fields") {
  struct {
    pterun_pass pass = kPass;
    int64_t newer = 0;
  } grown;
  grown.pass.struct_size = sizeof(grown);
  CHECK_NOTHROW(Check(pterun_register_pass(&grown.pass)));
  grown.newer = 1;
  CHECK_THROWS_WITH(Check(pterun_register_pass(&grown.pass)),
                    Contains("a later version of pterun"));
}

pterun_error* Nothing(pterun_call*) { return nullptr; }

void Define(const char* name, const char* arguments, uint32_t flags = 0) {
  const pterun_operator_definition op{sizeof(op), name,    arguments, flags,
                                      Nothing,    Nothing, nullptr};
  Check(pterun_define_operator(&op));
}

TEST_CASE("an operator's arguments have names") {
  Define("toy::accumulate", "value total! scale");
  CHECK(RequireOperator("toy::accumulate").input_count == 3);
  CHECK(RequireOperator("toy::accumulate").mutated_inputs == 0b10);
  size_t position;
  Check(pterun_find_argument(Find("toy::accumulate"), "total", &position));
  CHECK(position == 1);
  CHECK_THROWS_WITH(Check(pterun_find_argument(Find("aten::add.out"), "alhpa", &position)),
                    "aten::add.out has no argument 'alhpa', only: self other alpha");

  const pterun_operator unnamed{"toy::unnamed", 2, 0, 0b1, nullptr, Nothing, nullptr};
  Check(pterun_register_operator(&unnamed));
  CHECK(std::string(Find("toy::unnamed")->arguments) == "arg0! arg1");

  CHECK_THROWS_WITH(Define("toy::bad", "a b a"), "toy::bad cannot have 'a' as argument 2");
  CHECK_THROWS_WITH(Define("toy::bad", "a, b"), "toy::bad cannot have 'a,' as argument 0");
  CHECK_THROWS_WITH(Define("toy::bad", "", PTERUN_OPERATOR_COPY), Contains("need an input"));
  CHECK_THROWS_WITH(Define("toy::bad", "self", PTERUN_OPERATOR_RESHAPE),
                    Contains("no argument 'size'"));
}

TEST_CASE_FIXTURE(Example, "the common passes go by a plugin's traits") {
  Define("toy::duplicate", "self", PTERUN_OPERATOR_COPY);
  graph.values[product].tensor->shape = shape;
  graph.nodes[1].op = &RequireOperator("toy::duplicate");
  CHECK(Run({}, "other") == Names{"aten::mul.out"});
}

}  // namespace
}  // namespace pterun
