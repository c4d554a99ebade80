#pragma once

#include "runtime/toolkit/call.h"

namespace pterun {

// How a convolution's or a pooling's window slides along one axis.
struct WindowAxis {
  int64_t input = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t output = 1;

  // Checks the five above `output` and computes it.
  void Resolve(bool ceil_mode = false) { Resolve(padding, ceil_mode); }
  void Resolve(int64_t padding_after, bool ceil_mode);
  // For a transposed convolution, which goes from `output` to `input`: computes `input`.
  void ResolveTransposed(int64_t output_padding);

  // Where tap 0 of an output position lies. It may be in the padding.
  int64_t Start(int64_t position) const { return position * stride - padding; }

  struct TapRange {
    int64_t first;
    int64_t count;
    bool operator==(const TapRange&) const = default;
  };
  // The taps of an output position that lie inside the input.
  TapRange Inside(int64_t position) const {
    const int64_t start = Start(position);
    if (start >= 0 && start + (taps - 1) * dilation < input) return {0, taps};
    const int64_t first = start < 0 ? CeilDiv(-start, dilation) : 0;
    const int64_t end = std::min(taps, CeilDiv(std::max<int64_t>(input - start, 0), dilation));
    return first < end ? TapRange{first, end - first} : TapRange{0, 0};
  }

  // The last output position that has all its taps inside, given that there is one.
  int64_t LastInside() const {
    return std::min((input + padding - 1 - (taps - 1) * dilation) / stride, output - 1);
  }

  bool IsIdentity() const { return taps == 1 && stride == 1 && padding == 0 && output == input; }

 private:
  void CheckParameters() const;
};

// A window with fewer than three axes leaves the first ones as they are.
struct Window {
  WindowAxis z;
  WindowAxis y;
  WindowAxis x;

  // Axis `index` of a window that has `count`.
  WindowAxis& Axis(int index, int count) {
    return index == count - 1 ? x : index == count - 2 ? y : z;
  }
  int64_t input_pixels() const { return z.input * y.input * x.input; }
  int64_t output_pixels() const { return z.output * y.output * x.output; }
  int64_t taps() const { return z.taps * y.taps * x.taps; }
  bool IsIdentity() const { return z.IsIdentity() && y.IsIdentity() && x.IsIdentity(); }

  // XNNPACK's files have a signal as an image one pixel wide, but kernels are quick along lines.
  bool IsColumn() const { return x.input == 1 && x.IsIdentity() && output_pixels() > 1; }
  // The same pixels and taps, without that axis.
  Window Turned() const { return {.z = {}, .y = z, .x = y}; }
};

// Item `index` of a list with one item for each of `count` axes, or one for all of them.
int64_t PerAxis(const Argument& list, int index, int count);

}  // namespace pterun
