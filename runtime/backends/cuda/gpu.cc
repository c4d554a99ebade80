#include "runtime/backends/cuda/gpu.h"

#include <mutex>

#include "runtime/backends/cuda/driver/context.h"
#include "runtime/backends/cuda/memory.h"

namespace pterun::cuda {
namespace {

std::mutex opening;
constinit Gpu* newest = nullptr;

}  // namespace

Gpu& Gpu::Open(int index) {
  const Context& context = Context::Open(index);
  const std::lock_guard lock(opening);
  for (Gpu* known = newest; known; known = known->next_) {
    if (&known->context_ == &context) return *known;
  }
  newest = new Gpu(context, newest);
  return *newest;
}

Gpu::Gpu(const Context& context, Gpu* next)
    : context_(context),
      multiprocessors_(context.Attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)),
      sm_(context.sm()),
      memory_(new Memory(context)),
      next_(next) {}

}  // namespace pterun::cuda
