#pragma once

#include "runtime/backends/cuda/driver/driver.h"

namespace pterun::cuda {

// A GPU's primary context, which is the one that torch uses, with kDeviceCode loaded into it. It
// lasts as long as the process.
class Context {
 public:
  // Throws an error that says what to do if there is no such GPU, or it cannot be used.
  static const Context& Open(int index);

  // Makes it the calling thread's context, and then puts back the caller's. Meanwhile the thread's
  // calls do not spoil a CUDA graph that other code is capturing.
  class Scope {
   public:
    explicit Scope(const Context& context);
    Scope(const Scope&) = delete;
    ~Scope();

   private:
    const Driver& driver_;
    CUstreamCaptureMode other_mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  const Driver& driver() const { return driver_; }
  int index() const { return index_; }
  // 90 for sm_90.
  int sm() const;
  int Attribute(CUdevice_attribute attribute) const;
  // Needs a Scope.
  CUfunction Function(const char* name) const;

 private:
  Context(const Driver& driver, int index);
  void LoadModule();

  const Driver& driver_;
  const int index_;
  CUdevice device_;
  CUcontext handle_;
  CUmodule module_;
  const Context* next_ = nullptr;
};

}  // namespace pterun::cuda
