// The driver's functions for errors, devices and contexts.

#include <algorithm>
#include <cstdio>

#include "tests/cuda/driver/api.h"

using namespace test_driver;

namespace {

// Handles differ from ordinals, so that mixing them up shows.
constexpr CUdevice kFirstDevice = 100;

#define NAMED(error) {CUDA_ERROR_##error, "CUDA_ERROR_" #error}
constexpr std::pair<CUresult, const char*> kErrors[] = {
    NAMED(INVALID_VALUE),
    NAMED(OUT_OF_MEMORY),
    NAMED(NOT_INITIALIZED),
    NAMED(STUB_LIBRARY),
    NAMED(NO_DEVICE),
    NAMED(INVALID_DEVICE),
    NAMED(INVALID_IMAGE),
    NAMED(INVALID_CONTEXT),
    NAMED(NO_BINARY_FOR_GPU),
    NAMED(UNSUPPORTED_PTX_VERSION),
    NAMED(INVALID_HANDLE),
    NAMED(ILLEGAL_STATE),
    NAMED(NOT_FOUND),
    NAMED(NOT_READY),
    NAMED(ILLEGAL_ADDRESS),
    NAMED(MISALIGNED_ADDRESS),
    NAMED(LAUNCH_FAILED),
    NAMED(NOT_PERMITTED),
    NAMED(SYSTEM_DRIVER_MISMATCH),
    NAMED(STREAM_CAPTURE_UNSUPPORTED),
    NAMED(STREAM_CAPTURE_INVALIDATED),
    NAMED(STREAM_CAPTURE_ISOLATION),
    NAMED(STREAM_CAPTURE_IMPLICIT),
    NAMED(CAPTURED_EVENT),
    NAMED(STREAM_CAPTURE_WRONG_THREAD),
};

Context& ContextOf(CUdevice device) {
  Require(device >= kFirstDevice && device < kFirstDevice + kMaxDevices, "that is no CUdevice",
          CUDA_ERROR_INVALID_DEVICE);
  return contexts[device - kFirstDevice];
}

int64_t Attribute(CUdevice_attribute attribute, int device) {
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return settings.sm / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return settings.sm % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return device == 0 ? 132 : 2;
    default: Refuse(CUDA_ERROR_INVALID_VALUE, "the test driver lacks that attribute");
  }
}

}  // namespace

CUresult cuGetErrorName(CUresult error, const char** name) {
  const auto found = std::ranges::find(kErrors, error, &std::pair<CUresult, const char*>::first);
  *name = found == std::end(kErrors) ? nullptr : found->second;
  return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDriverGetVersion(int* version) {
  return Call(__func__, Needs::kNothing, [&] { *version = settings.version; });
}

CUresult cuInit(unsigned flags) {
  return Call(__func__, Needs::kNothing, [&] {
    Require(flags == 0, "the flags must be 0");
    if (settings.devices == 0) throw CUDA_ERROR_NO_DEVICE;
    Initialize();
  });
}

CUresult cuDeviceGetCount(int* count) {
  return Call(__func__, Needs::kInit, [&] { *count = settings.devices; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return Call(__func__, Needs::kInit, [&] {
    if (ordinal < 0 || ordinal >= settings.devices) throw CUDA_ERROR_INVALID_DEVICE;
    *device = kFirstDevice + ordinal;
  });
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  return Call(__func__, Needs::kInit,
              [&] { std::snprintf(name, length, "Test driver %d", ContextOf(device).device); });
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return Call(__func__, Needs::kInit,
              [&] { *value = Attribute(attribute, ContextOf(device).device); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return Call(__func__, Needs::kInit, [&] {
    *context = &ContextOf(device);
    ++(*context)->references;
  });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return Call(__func__, Needs::kInit, [&] {
    Require(ContextOf(device).references > 0, "it is not retained", CUDA_ERROR_INVALID_CONTEXT);
    --ContextOf(device).references;
  });
}

CUresult cuCtxPushCurrent(CUcontext context) {
  return Call(__func__, Needs::kInit, [&] {
    Require(context && context->references > 0, "it is not retained", CUDA_ERROR_INVALID_CONTEXT);
    ContextStack().push_back(context);
    ++Counter("context_depth");
  });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  return Call(__func__, Needs::kInit, [&] {
    Context* const current = &Current();
    if (context) *context = current;
    ContextStack().pop_back();
    --Counter("context_depth");
  });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  return Call(__func__, Needs::kInit,
              [&] { *context = ContextStack().empty() ? nullptr : &Current(); });
}

CUresult cuCtxSynchronize() {
  return Call(__func__, Needs::kContext, [&] {
    for (const auto& stream : Current().streams) RequireNotCapturing(*stream);
    for (const auto& stream : Current().streams) Finish(stream->End());
    if (Current().error) throw Current().error;
  });
}
