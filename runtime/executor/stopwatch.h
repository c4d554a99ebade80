#pragma once

#include <chrono>

#include "runtime/graph/graph.h"

namespace pterun {

struct Observer {
  void (*observe)(void* context, const pterun_event* event) = nullptr;
  void* context = nullptr;
};

// Reports the steps of one call to an observer. Without one it reads no clock.
class Stopwatch {
 public:
  explicit Stopwatch(Observer observer) : observer_(observer) {
    if (observer_.observe) origin_ = Now();
  }

  template <typename Run>
  void Time(const Node& node, const pterun_call& call, const Run& run) {
    if (!observer_.observe) return run();
    const int64_t start = Now();
    run();
    const int64_t end = Now();
    const bool has_tensor = call.output_count > 0 && call.outputs[0]->kind == PTERUN_KIND_TENSOR;
    const pterun_event event{node.op ? node.op->name : "move", node.instruction, start - origin_,
                             end - start, has_tensor ? call.outputs[0]->as.tensor : nullptr};
    observer_.observe(observer_.context, &event);
    origin_ += Now() - end;
  }

 private:
  static int64_t Now() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  const Observer observer_;
  int64_t origin_ = 0;
};

}  // namespace pterun
