#pragma once

#include "runtime/backends/cuda/device/epilogue.h"
#include "runtime/backends/cuda/work.h"

namespace pterun::cuda {

// For a product's `Accepts`: whether it is summed in float32.
bool IsSummedInFloat32(const Call& call);

// A dense vector of float32, or null if the argument is none.
const float* ReadPerChannel(Work& work, const Argument& argument, int64_t channels,
                            const char* what);

// The epilogue's arguments and an output of a call from fused_products.h.
class FusedResult {
 public:
  // The arguments begin at `first`. `sizes` and `order` are the product's, with channels innermost.
  FusedResult(Work& work, size_t first, Dims sizes, const Dims& order = {}, size_t output = 0);

  // The caller computes the product here, with this epilogue, and then calls Finish().
  float* data() const { return Data<float>(product_); }
  Epilogue epilogue;

  void Finish(Work& work) const;

 private:
  Tensor product_;
  // Under dynamic shapes the residual may turn out larger than the product. Then the product is
  // broadcast to `output` first, and all that follows the bias waits for that.
  struct Deferred {
    Tensor output;
    Epilogue epilogue;
  };
  std::optional<Deferred> deferred_;
};

}  // namespace pterun::cuda
