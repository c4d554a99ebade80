#include "runtime/toolkit/window.h"

namespace pterun {

void WindowAxis::CheckParameters() const {
  const auto within = [](int64_t value, int64_t least) {
    return value >= least && value <= INT32_MAX;
  };
  if (!within(taps, 1) || !within(stride, 1) || !within(padding, 0) || !within(dilation, 1)) {
    Fail("a window cannot have size ", taps, ", stride ", stride, ", padding ", padding,
         " and dilation ", dilation);
  }
}

void WindowAxis::Resolve(int64_t padding_after, bool ceil_mode) {
  CheckParameters();
  if (padding_after < 0 || padding_after > INT32_MAX)
    Fail("a window cannot have padding ", padding_after);
  const int64_t span = (taps - 1) * dilation + 1;
  const int64_t room = input + padding + padding_after - span + (ceil_mode ? stride - 1 : 0);
  if (room < 0) {
    Fail("a window that spans ", span, " does not fit an axis of ", input, " with padding ",
         padding);
  }
  output = room / stride + 1;
  if (ceil_mode && Start(output - 1) >= input) --output;
}

void WindowAxis::ResolveTransposed(int64_t output_padding) {
  CheckParameters();
  if (output_padding < 0 || output_padding >= std::max(stride, dilation)) {
    Fail("output padding ", output_padding, " is not below stride ", stride, " or dilation ",
         dilation);
  }
  const int64_t span = (taps - 1) * dilation + 1;
  input = CheckedProduct(Dims{output, stride}) - stride + span + output_padding - 2 * padding;
  if (output < 1 || input < 1) {
    Fail("padding ", padding, " leaves nothing of an axis of ", output,
         " under a window that spans ", span, " with stride ", stride);
  }
}

int64_t PerAxis(const Argument& list, int index, int count) {
  if (list.count() != 1 && list.count() != size_t(count)) {
    Fail("needs 1 or ", count, " values for a window's axes, but got ", list.dims());
  }
  return list[list.count() == 1 ? 0 : index].integer();
}

}  // namespace pterun
