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
