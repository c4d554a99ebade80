// pterun/pterun.h, in a static program.

#include "doctest/doctest.h"
#include "pterun/pterun.h"

namespace {

using pterun::Tensor;
using Floats = std::vector<float>;

pterun::Program Load(const std::string& name) {
  return pterun::Program("tests/fixtures/programs/" + name + ".pte");
}

TEST_CASE("numbers and strings go in and come out") {
  const auto outputs = Load("numbers")(Tensor(Floats{1, 2, 3}, {3}), 2, 0.5, true);
  CHECK(outputs.at(0).tensor().to_vector<float>() == Floats{-1.5, -3.5, -5.5});
  const pterun::Program linear = Load("linear");
  CHECK(linear.load_method("size")()[0].integer() == 4);
  CHECK(linear.load_method("rate")()[0].real() == 0.5);
  CHECK(linear.load_method("causal")()[0].boolean());
  CHECK(linear.load_method("name")()[0].string() == "tiny");
  CHECK(linear.method_names().size() == 6);
}

TEST_CASE("a method keeps its state until it is reset") {
  const pterun::Program program = Load("shared_state");
  const auto count = [&] { return *program(Tensor(Floats(3, 1), {3}))[0].tensor().data<float>(); };
  CHECK(count() == 1);
  CHECK(count() == 2);
  program.load_method().reset();
  CHECK(count() == 1);
}

pterun::Method LoadWithNames(const std::string& file, const std::string& method) {
  return pterun::Program("tests/fixtures/signatures/" + file + ".pte").load_method(method);
}

const Tensor kX(Floats{2, 3}, {2}), kA(Floats{5, 7}, {2}), kB(Floats{11, 17}, {2});

TEST_CASE("inputs go by name, also after the program is gone") {
  const pterun::Method method = LoadWithNames("more", "optional");
  CHECK(method.input_names() == std::vector<std::string>{"", "bias", "b", "a"});
  const Floats expected{-1, 4};
  CHECK(method.execute({kX}, {{"a", kA}, {"b", kB}})[0].tensor().to_vector<float>() == expected);
  CHECK(method.execute({kX, {}, kB, kA})[0].tensor().to_vector<float>() == expected);

  CHECK_THROWS_WITH(
      method(kX, kA, kB),
      "optional: the inputs [bias, b, a] could be swapped if given by position; give them by name");
  CHECK_THROWS_WITH(method.execute({kX}, {{"a", kA}}), "optional: input 2 (b) is missing");
  CHECK_THROWS_WITH(method.execute({kX}, {{"c", kA}}),
                    "optional: has no input 'c'; its named inputs are [bias, b, a]");
  CHECK_THROWS_WITH(method.execute({kX, kX}, {{"a", kA}, {"b", kB}, {"bias", {}}}),
                    "optional: has no input left for 1 of the 2 given by position");

  const char* const names[] = {"a", "a"};
  const pterun_value inputs[2] = {};
  CHECK_THROWS_WITH(
      pterun::check(pterun_method_execute_named(method.get(), names, inputs, 2, nullptr, 0)),
      "optional: input 3 (a) is given twice");
}

TEST_CASE("inputs that cannot be swapped may go by position") {
  const auto outputs = LoadWithNames("calls_1_6_0", "unlike")(kX, Tensor(Floats(6, 5), {3, 2}));
  CHECK(outputs[0].tensor().to_vector<float>() == Floats{3, 2, 3, 2, 3, 2});
}

TEST_CASE("outputs have their names and their nesting") {
  const pterun::Method method = LoadWithNames("more", "forward");
  CHECK(method.output_names() ==
        std::vector<std::string>{"last_hidden_state", "hidden_states.0", "hidden_states.1"});
  const pterun_tree& result = *method.signature().result;
  REQUIRE((result.kind == PTERUN_TREE_DICT && result.child_count == 2));
  const pterun_tree& states = result.children[1];
  CHECK(states.key.as.string == std::string("hidden_states"));
  REQUIRE((states.kind == PTERUN_TREE_TUPLE && states.child_count == 2));
  CHECK(states.children[1].index == 2);
}

TEST_CASE("strides are honoured") {
  const int64_t numbers[] = {0, 1, 2, 3, 4, 5};
  CHECK(Tensor(numbers, PTERUN_INT64, {3, 2}, {1, 3}).to_vector<int64_t>() ==
        std::vector<int64_t>{0, 3, 1, 4, 2, 5});
}

TEST_CASE("mistakes throw") {
  CHECK_THROWS_WITH(Tensor(Floats(5), {2, 3}), "the shape needs 6 elements, but got 5");
  CHECK_THROWS_WITH(Tensor::zeros(PTERUN_INT8, {2, -3}), "a tensor cannot have size -3");
  CHECK_THROWS_AS(Tensor::zeros(PTERUN_INT8, Tensor::Shape(17, 1)), pterun::Error);
  CHECK_THROWS_WITH(Tensor::zeros(PTERUN_INT8, {}).data<float>(),
                    "the tensor is int8, not float32");
  CHECK_THROWS_WITH(pterun::Value(3).tensor(), "the value is not a tensor");
  CHECK_THROWS_WITH(Load("numbers")(), "forward: takes 4 inputs, but got 0");
  CHECK_THROWS_WITH(Load("numbers").load_method("encode"),
                    "there is no method 'encode'; the program has [forward]");
  CHECK_THROWS_AS(Load("absent"), pterun::Error);
  CHECK_THROWS_AS(pterun::set_num_threads(0), pterun::Error);
}

}  // namespace
