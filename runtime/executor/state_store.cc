#include "runtime/executor/state_store.h"

#include <cstring>

namespace pterun {
namespace {

std::shared_ptr<Buffer> NewMemory(const State& state) {
  auto memory = std::make_shared<Buffer>(state.bytes);
  if (state.initial) {
    std::ranges::copy(state.initial->bytes(), memory->data());
  } else {
    std::memset(memory->data(), 0, state.bytes);
  }
  return memory;
}

}  // namespace

void StateStore::Allocate(Graph& graph) {
  int64_t total = 0;
  for (const State& state : graph.states) {
    if ((total += state.bytes) > kMaxBytes) {
      Throw(PTERUN_ERROR_LIMIT, "its buffers are past the limit of ", kMaxBytes >> 30, " GiB");
    }
  }
  const std::lock_guard lock(mutex_);
  for (State& state : graph.states) {
    if (state.shared_as.empty()) {
      state.memory = NewMemory(state);
      if (!graph.state_lock) graph.state_lock = std::make_shared<std::mutex>();
    } else {
      std::shared_ptr<Buffer>& memory = shared_[state.shared_as];
      if (!memory) memory = NewMemory(state);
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
