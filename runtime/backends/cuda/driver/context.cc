#include "runtime/backends/cuda/driver/context.h"

#include <mutex>

#include "runtime/backends/cuda/driver/advice.h"
#include "runtime/backends/cuda/driver/device_code.h"
#include "runtime/support/error.h"

namespace pterun::cuda {
namespace {

std::mutex opening;
constinit const Context* newest = nullptr;

void CheckIndex(const Driver& driver, int index) {
  int count = 0;
  PTERUN_CHECKED(driver, cuDeviceGetCount, &count);
  if (count == 0) driver.Fail(CUDA_ERROR_NO_DEVICE, "cuDeviceGetCount");
  if (index >= 0 && index < count) return;
  Throw(PTERUN_ERROR_INPUT, "there is no GPU ", index, ": this process sees ", count,
        ". Use cuda:0", count > 1 ? Text(" to cuda:", count - 1) : "",
        ", or change CUDA_VISIBLE_DEVICES.");
}

}  // namespace

const Context& Context::Open(int index) {
  const Driver& driver = Driver::Get();
  const std::lock_guard lock(opening);
  for (const Context* known = newest; known; known = known->next_) {
    if (known->index_ == index) return *known;
  }
  Context* const fresh = new Context(driver, index);
  fresh->next_ = newest;
  newest = fresh;
  return *fresh;
}

Context::Context(const Driver& driver, int index) : driver_(driver), index_(index) {
  CheckIndex(driver, index);
  PTERUN_CHECKED(driver, cuDeviceGet, &device_, index);
  PTERUN_CHECKED(driver, cuDevicePrimaryCtxRetain, &handle_, device_);
  try {
    LoadModule();
  } catch (...) {
    driver.cuDevicePrimaryCtxRelease(device_);
    throw;
  }
}

void Context::LoadModule() {
  const Scope scope(*this);
  const CUresult result = driver_.cuModuleLoadData(&module_, kDeviceCode.fatbin);
  if (result == CUDA_ERROR_NO_BINARY_FOR_GPU) {
    Throw(PTERUN_ERROR_UNSUPPORTED, ExplainMissingCode(index_, sm(), driver_.version));
  }
  if (result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
    Throw(PTERUN_ERROR_UNSUPPORTED, ExplainNewerPtx(index_, sm(), driver_.version));
  }
  driver_.Check(result, "cuModuleLoadData");
}

int Context::sm() const {
  return 10 * Attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         Attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

int Context::Attribute(CUdevice_attribute attribute) const {
  int value = 0;
  PTERUN_CHECKED(driver_, cuDeviceGetAttribute, &value, attribute, device_);
  return value;
}

CUfunction Context::Function(const char* name) const {
  CUfunction function;
  WithContext([&] { return name; },
              [&] { PTERUN_CHECKED(driver_, cuModuleGetFunction, &function, module_, name); });
  return function;
}

Context::Scope::Scope(const Context& context) : driver_(context.driver_) {
  RefuseForkedChild();
  PTERUN_CHECKED(driver_, cuCtxPushCurrent, context.handle_);
  // If this fails, so does the exchange that undoes it.
  driver_.cuThreadExchangeStreamCaptureMode(&other_mode_);
}

Context::Scope::~Scope() {
  driver_.cuThreadExchangeStreamCaptureMode(&other_mode_);
  CUcontext popped;
  driver_.cuCtxPopCurrent(&popped);
}

}  // namespace pterun::cuda
