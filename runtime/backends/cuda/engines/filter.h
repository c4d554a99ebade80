#pragma once

#include "runtime/toolkit/call.h"

namespace pterun::cuda {

// The shape of a convolution's weight: [outputs, inputs of a group, taps...], or [inputs, outputs
// of a group, taps...] if it is transposed.
struct Filter {
  Filter(const Dims& sizes, int64_t groups, bool is_transposed)
      : sizes(sizes), groups(groups), is_transposed(is_transposed) {
    if (!IsValid(sizes, groups)) {
      Fail("a weight of shape ", sizes, " cannot be a filter in ", groups, " groups");
    }
  }

  static bool IsValid(const Dims& sizes, int64_t groups) {
    return sizes.size() >= 3 && sizes.size() <= 5 && Product(DimSpan(sizes).subspan(2)) > 0 &&
           groups >= 1 && sizes[0] >= groups && sizes[0] % groups == 0;
  }

  int axes() const { return sizes.size() - 2; }
  int64_t taps() const { return Product(DimSpan(sizes).subspan(2)); }
  int64_t group_inputs() const { return is_transposed ? sizes[0] / groups : sizes[1]; }
  int64_t group_outputs() const { return is_transposed ? sizes[1] : sizes[0] / groups; }
  int64_t depth() const { return taps() * group_inputs(); }

  // Whether each group is a matrix product. Narrow groups would leave most of a tile empty, and a
  // transposed weight has no order that makes matrices of its groups.
  bool is_product() const { return groups == 1 || (!is_transposed && group_outputs() >= 16); }

  // How the kernels want the weight: [outputs, taps, inputs] for a product, and otherwise [taps,
  // inputs, outputs].
  Dims order() const {
    Dims order;
    for (int axis = 2; axis < sizes.size(); ++axis) order.push_back(axis);
    order.push_back(is_transposed ? 0 : 1);
    order.insert(is_product() ? 0 : order.size(), is_transposed ? 1 : 0);
    return order;
  }

  const Dims sizes;
  const int64_t groups;
  const bool is_transposed;
};

}  // namespace pterun::cuda
