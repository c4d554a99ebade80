#pragma once

#include <cstdint>

namespace pterun::cuda {

class Context;
class Memory;

// One GPU's primary context, with our kernels loaded. It lasts as long as the process.
class Gpu {
 public:
  // Throws an error that says what to do if there is no such GPU, or it cannot be used.
  static Gpu& Open(int index);

  int multiprocessors() const { return multiprocessors_; }
  // 90 for sm_90.
  int sm() const { return sm_; }

  const Context& context() const { return context_; }
  Memory& memory() const { return *memory_; }

 private:
  Gpu(const Context& context, Gpu* next);

  const Context& context_;
  const int multiprocessors_;
  const int sm_;
  Memory* const memory_;
  Gpu* const next_;
};

}  // namespace pterun::cuda
