#include "runtime/executor/state_store.h"

#include "runtime/graph/limits.h"

namespace pterun {

void StateStore::Allocate(Graph& graph) {
  int64_t total = 0;
  for (const State& state : graph.states) {
    CheckLimit(PTERUN_LIMIT_MEMORY, total += state.bytes, "its buffers need");
  }
  const std::lock_guard lock(mutex_);
  for (State& state : graph.states) {
    if (state.shared_as.empty()) {
      state.memory = std::make_shared<StateMemory>(state.bytes, state.initial);
      if (!graph.state_lock) graph.state_lock = std::make_shared<std::mutex>();
    } else {
      std::shared_ptr<StateMemory>& memory = shared_[state.shared_as];
      if (!memory) memory = std::make_shared<StateMemory>(state.bytes, state.initial);
      if (memory->size() != state.bytes) {
        Throw(PTERUN_ERROR_FORMAT, "the buffer ", state.shared_as, " has ", state.bytes,
              " bytes here, but ", memory->size(), " in another method");
      }
      state.memory = memory;
      graph.state_lock = shared_lock_;
    }
    state.initial.reset();
  }
}

}  // namespace pterun
