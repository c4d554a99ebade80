#pragma once

#include <chrono>

#include "pterun/session.h"
#include "runtime/device/stream.h"
#include "runtime/graph/graph.h"

namespace pterun {

// Reports the steps of one call to its observer. Without one it reads no clock.
class Stopwatch {
 public:
  Stopwatch(const pterun_execute_options& options, Stream& stream)
      : options_(options), stream_(stream) {
    if (options_.observe) origin_ = Now();
  }

  template <typename Run>
  void Time(const Graph& graph, const Node& node, const pterun_call& call, const Run& run) {
    if (!options_.observe) return run();
    const int64_t start = Now();
    run();
    stream_.Wait();
    const int64_t end = Now();
    std::optional<Tensor> output;
    if (!node.outputs.empty() && graph.tensor(node.outputs[0])) {
      output = *call.outputs[0]->as.tensor;
      if (graph.tensor(node.outputs[0])->on_device) output->data = nullptr;
    }
    const pterun_event event{node.op ? node.op->name : "move", node.instruction, start - origin_,
                             end - start, output ? &*output : nullptr};
    options_.observe(options_.context, &event);
    origin_ += Now() - end;
  }

 private:
  static int64_t Now() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  const pterun_execute_options& options_;
  Stream& stream_;
  int64_t origin_ = 0;
};

}  // namespace pterun
