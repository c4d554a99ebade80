// The Python suites show that weights are held once. This shows that they are computed once.

#include <cstdlib>

#include "doctest/doctest.h"
#include "runtime/passes/fold_constants.h"
#include "runtime/weights/weight_loader.h"

namespace pterun {
namespace {

constexpr int64_t kLength = 1 << 16;
int runs = 0;

// (bytes, number) -> each byte plus the number
constexpr pterun_operator kShift = {
    .name = "test::shift",
    .input_count = 2,
    .flags = 0,
    .mutated_inputs = 0,
    .infer =
        [](pterun_call* call) { return pterun_call_set_output(call, 0, 1, &kLength, nullptr); },
    .run = [](pterun_call* call) -> pterun_error* {
      ++runs;
      const uint8_t* from = Data<uint8_t>(*call->inputs[0]->as.tensor);
      uint8_t* to = Data<uint8_t>(*call->outputs[0]->as.tensor);
      for (int64_t i = 0; i < kLength; ++i) to[i] = from[i] + call->inputs[1]->as.integer;
      return nullptr;
    },
    .user_data = nullptr};

// Folds that call on zeros that end in `last`, and gives the result as a plan would hold it.
std::shared_ptr<Storage> Shifted(uint8_t last, int64_t shift, const CacheFolder* cache = nullptr) {
  Buffer buffer(kLength);
  std::fill_n(buffer.data(), kLength, std::byte{});
  buffer.data()[kLength - 1] = std::byte{last};
  Graph graph;
  const ValueId weight = graph.AddTensor(Value::Role::kConstant,
                                         {.dtype = PTERUN_UINT8,
                                          .shape = DeclaredShape{{kLength}, {0}},
                                          .storage = std::make_shared<Storage>(std::move(buffer)),
                                          .strides = {1}});
  const ValueId result = graph.AddTensor(Value::Role::kComputed, {PTERUN_UINT8, std::nullopt});
  graph.nodes.push_back({Node::Kind::kCall, &kShift, {weight, graph.AddInt(shift)}, {result}});
  graph.outputs.push_back({result, {}});

  const Device cpu = Device::Open("cpu");
  WeightLoader weights(cpu, cache);
  FoldConstantsOnce(graph, weights);
  weights.Finish(graph);
  const std::shared_ptr<Storage> storage = graph.tensor(result)->storage;
  CHECK(storage->bytes().back() == std::byte(last + shift));
  return storage;
}

TEST_CASE("a result is computed again only if its inputs differ or nothing holds it") {
  runs = 0;
  std::shared_ptr<Storage> first = Shifted(1, 2);
  CHECK(Shifted(1, 2) == first);
  CHECK(runs == 1);
  Shifted(2, 2);
  Shifted(1, 3);
  CHECK(runs == 3);
  first.reset();
  Shifted(1, 2);
  CHECK(runs == 4);
}

TEST_CASE("a second writer leaves a sound entry in place, so that all map one file") {
  const CacheFolder cache(std::getenv("TEST_TMPDIR") + std::string("/raced"));
  const Digest digest{1, 2};
  const std::byte first[] = {std::byte{1}}, second[] = {std::byte{2}};
  cache.Write(digest, first);
  cache.Write(digest, second);
  CHECK(cache.Read(digest, 1)->bytes()[0] == first[0]);
}

TEST_CASE("a cache folder keeps results for later, but not for another instruction set") {
  const std::string folder = std::getenv("TEST_TMPDIR") + std::string("/cache");
  const auto start = [&] {
    const CacheFolder cache(folder);
    Shifted(1, 2, &cache);
  };
  runs = 0;
  start();
  start();
  CHECK(runs == 1);

  pterun_device cpu{};
  cpu.name = "cpu";
  cpu.variant = "another";
  RegisterDevice(cpu);
  start();
  CHECK(runs == 2);
}

}  // namespace
}  // namespace pterun
