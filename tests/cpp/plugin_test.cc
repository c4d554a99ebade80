// The C API, in a static program that has only some of the operator families.

#include "pterun/plugin.h"

#include <cstring>
#include <set>
#include <vector>

#include "doctest/doctest.h"
#include "runtime/support/tensor.h"

namespace pterun {
namespace {

pterun_error* InferHalve(pterun_call* call) {
  const Tensor& x = *call->inputs[0]->as.tensor;
  if (pterun_error* error = pterun_call_require_layout(call, 0, nullptr)) return error;
  return pterun_call_set_output(call, 0, x.rank, x.sizes, nullptr);
}

pterun_error* RunHalve(pterun_call* call) {
  const Tensor &x = *call->inputs[0]->as.tensor, &y = *call->outputs[0]->as.tensor;
  for (int64_t i = 0; i < Numel(x); ++i) Data<float>(y)[i] = Data<float>(x)[i] / 2;
  return nullptr;
}

// What a backend may ask about its delegate, and the mistakes that it is told of.
void CheckQueries(const pterun_delegate* delegate, pterun_graph* graph) {
  pterun_declaration declared;
  int64_t order[PTERUN_MAX_RANK];
  Check(pterun_graph_describe_tensor(graph, delegate->arguments[0], &declared, order));
  CHECK(declared.dtype == PTERUN_FLOAT32);
  CHECK(Dims(DimSpan(declared.sizes, declared.rank)) == Dims{6});
  CHECK(!declared.is_dynamic);

  pterun_value_id id;
  const auto borrow = [&](const void* bytes, size_t size) {
    Check(pterun_graph_borrow_constant(graph, &declared, bytes, size, &id));
  };
  CHECK_THROWS_WITH(borrow(delegate->blob, delegate->blob_size),
                    doctest::Contains("needs 24 bytes, but has 8"));
  const float elsewhere[6] = {};
  CHECK_THROWS_WITH(borrow(elsewhere, sizeof(elsewhere)), doctest::Contains("own files"));
  declared.sizes[0] = 2;
  CHECK_NOTHROW(borrow(delegate->blob, delegate->blob_size));

  const void* bytes;
  size_t size;
  CHECK_THROWS_WITH(Check(pterun_graph_find_data(graph, "absent", &bytes, &size)),
                    doctest::Contains("the weight absent"));
  declared.rank = PTERUN_MAX_RANK + 1;
  CHECK_THROWS_WITH(Check(pterun_graph_add_declared_tensor(graph, &declared, &id)),
                    "a tensor cannot have 17 axes");
  CHECK_THROWS_WITH(Check(pterun_graph_add_number(graph, PTERUN_KIND_LIST, &id)),
                    "a number cannot be a list");
  Check(pterun_graph_add_number(graph, PTERUN_KIND_INT, &id));
  CHECK_THROWS_WITH(Check(pterun_graph_describe_tensor(graph, id, &declared, order)),
                    doctest::Contains("is not a declared tensor"));
}

// x * (the double in the blob) + (the byte in the compile spec)
pterun_error* TranslateAffine(const pterun_delegate* delegate, pterun_graph* graph, void*) {
  return Guard([&] {
    const auto constant = [&](pterun_value value) {
      pterun_value_id id;
      Check(pterun_graph_add_constant(graph, &value, &id));
      return id;
    };
    const auto call = [&](const char* name, std::vector<pterun_value_id> inputs,
                          pterun_value_id output) {
      Check(pterun_graph_add_call(graph, name, inputs.data(), inputs.size(), &output, 1));
    };
    CheckQueries(delegate, graph);
    double scale;
    std::memcpy(&scale, delegate->blob, sizeof(scale));
    Tensor shift = DenseTensor(const_cast<void*>(delegate->specs[0].value), PTERUN_UINT8, Dims{1});
    pterun_value_id scaled, flat, sizes, any_size = constant({PTERUN_KIND_INT, {.integer = -1}});
    Check(pterun_graph_add_tensor(graph, PTERUN_FLOAT32, &scaled));
    Check(pterun_graph_add_tensor(graph, PTERUN_FLOAT32, &flat));
    Check(pterun_graph_add_list(graph, &any_size, 1, &sizes));
    call("aten::mul.Scalar_out",
         {delegate->arguments[0], constant({PTERUN_KIND_DOUBLE, {.real = scale}})}, scaled);
    call("aten::view_copy.out", {scaled, sizes}, flat);
    call("aten::add.out",
         {flat, constant({PTERUN_KIND_TENSOR, {.tensor = &shift}}),
          constant({PTERUN_KIND_INT, {.integer = 1}})},
         delegate->arguments[1]);
  });
}

TEST_CASE("only the chosen families, and views, are registered") {
  std::set<std::string> names;
  for (size_t i = 0; const char* name = pterun_operator_name(i); ++i) names.insert(name);
  CHECK(names.contains("aten::add.out"));
  CHECK(names.contains("aten::view_copy.out"));
  CHECK(!names.contains("aten::convolution.out"));
}

TEST_CASE("an operator and a backend make a program run") {
  const pterun_source source{"tests/fixtures/programs/plugins.pte", nullptr, 0};
  pterun_program* program;
  Check(pterun_program_load(&source, nullptr, 0, &program));
  pterun_method* method;
  CHECK_THROWS_WITH(Check(pterun_method_load(program, "forward", &method)),
                    doctest::Contains("fixtures::halve.out"));

  const pterun_operator halve{"fixtures::halve.out", 1, 0, 0, InferHalve, RunHalve, nullptr};
  const pterun_backend affine{"AffineBackend", TranslateAffine, nullptr};
  Check(pterun_register_operator(&halve));
  Check(pterun_register_backend(&affine));
  CHECK(std::string(pterun_backend_name(0)) == "AffineBackend");
  Check(pterun_method_load(program, "forward", &method));
  pterun_program_free(program);

  float x[] = {0, 1, 2, 3, 4, 5};
  Tensor tensor = DenseTensor(x, PTERUN_FLOAT32, Dims{2, 3});
  const pterun_value input{PTERUN_KIND_TENSOR, {.tensor = &tensor}};
  pterun_value output;
  Check(pterun_method_execute(method, &input, 1, &output, 1));
  pterun_method_free(method);

  const Tensor& y = *output.as.tensor;
  REQUIRE(Dims(Sizes(y)) == Dims{3, 2});
  for (int i = 0; i < 6; ++i) {
    CHECK(Data<float>(y)[i % 3 * y.strides[0] + i / 3 * y.strides[1]] == (3 * x[i] + 1) / 2);
  }
  pterun_output_free(&output);
}

TEST_CASE("registering twice is ignored for the same code, and an error for other code") {
  pterun_operator op{"fixtures::twice", 1, 0, 0, InferHalve, RunHalve, nullptr};
  Check(pterun_register_operator(&op));
  CHECK_NOTHROW(Check(pterun_register_operator(&op)));
  op.run = InferHalve;
  CHECK_THROWS_WITH(Check(pterun_register_operator(&op)),
                    doctest::Contains("plugin_test cannot register fixtures::twice, because "));
}

}  // namespace
}  // namespace pterun
