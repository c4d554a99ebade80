// Large products by NVIDIA's cuBLASLt, which is loaded when a stream first meets one.
#pragma once

#include "runtime/backends/cuda/device/product.h"
#include "runtime/backends/cuda/work.h"

namespace pterun::cuda {

struct CublasWorkspace {
  CublasWorkspace(Work& work, const products::Result& c);

  int64_t bytes;
  void* data;
};

bool HasCublas(Stream& stream);

// The operands have one dtype, and the result is dense. Of the epilogue it does the bias, which is
// aligned to 16, and the residual. Returns false, having done nothing, if the library has no kernel
// for the product.
bool MultiplyWithCublas(Stream& stream, const products::MatrixProduct& product,
                        const CublasWorkspace& workspace);

}  // namespace pterun::cuda
