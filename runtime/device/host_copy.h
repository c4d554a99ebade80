#pragma once

#include "runtime/support/tensor.h"

namespace pterun {

// Copies between any two layouts of one shape and dtype.
void CopyTensor(const Tensor& to, const Tensor& from);

}  // namespace pterun
