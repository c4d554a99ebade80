#include "runtime/executor/method.h"

namespace pterun {

Method::Method(Graph graph) : graph_(std::move(graph)) {
  idle_.push_back(std::make_unique<Executor>(graph_));
}

void Method::Reset() {
  if (!graph_.state_lock) return;
  const std::lock_guard turn(*graph_.state_lock);
  for (const State& state : graph_.states) state.memory->Reset();
}

void Method::Execute(std::span<const pterun_value> inputs, std::span<pterun_value> outputs,
                     Observer observer) {
  const auto name = [&] { return graph_.name; };
  WithContext(name, [&] {
    if (graph_.state_lock) {
      const std::lock_guard turn(*graph_.state_lock);
      return idle_[0]->Run(inputs, outputs, observer);
    }

    std::unique_lock lock(mutex_);
    std::unique_ptr<Executor> executor;
    if (!idle_.empty()) {
      executor = std::move(idle_.back());
      idle_.pop_back();
    }
    lock.unlock();
    if (!executor) executor = std::make_unique<Executor>(graph_);
    const auto give_back = [&] {
      lock.lock();
      idle_.push_back(std::move(executor));
    };
    try {
      executor->Run(inputs, outputs, observer);
    } catch (...) {
      give_back();
      throw;
    }
    give_back();
  });
}

}  // namespace pterun
