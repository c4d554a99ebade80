// The pixels that a convolution's taps join, for the engines that go one tap at a time.
#pragma once

#include "runtime/support/parallel.h"
#include "runtime/toolkit/window.h"

namespace pterun {

// Pixels are numbered through the whole batch. Calls visit(p, first, end, q) for each line of the
// window's output from pixel `begin` to `end`, if the window's line number `tap_line` lies inside
// the image there. That line starts at pixel p, its part goes from position `first` to `end`, and
// the input's line under it starts at pixel q.
template <typename Visit>
void ForEachLinePair(const Window& window, int64_t tap_line, int64_t begin, int64_t end,
                     const Visit& visit) {
  const auto& [z_axis, y_axis, x_axis] = window;
  const int64_t dy = tap_line % y_axis.taps * y_axis.dilation;
  const int64_t dz = tap_line / y_axis.taps * z_axis.dilation;
  for (int64_t line = begin / x_axis.output; line * x_axis.output < end; ++line) {
    const int64_t plane = line / y_axis.output, image = plane / z_axis.output;
    const int64_t y = y_axis.Start(line % y_axis.output) + dy;
    const int64_t z = z_axis.Start(plane % z_axis.output) + dz;
    if (y < 0 || y >= y_axis.input || z < 0 || z >= z_axis.input) continue;
    const int64_t p = line * x_axis.output;
    visit(p, std::max<int64_t>(begin - p, 0), std::min(end - p, x_axis.output),
          ((image * z_axis.input + z) * y_axis.input + y) * x_axis.input);
  }
}

// Calls visit(tap, p, q) for `count` of the window's output pixels p, and each of their taps that
// lies on an input pixel q. The pairs of one tap share no pixel, so they run in parallel, and each
// pixel meets its taps in a fixed order.
template <typename Visit>
void ForEachTap(const Window& window, int64_t first, int64_t count, int64_t cost,
                const Visit& visit) {
  const WindowAxis& axis = window.x;
  for (int64_t tap = 0; tap < window.taps(); ++tap) {
    const auto visit_line = [&](int64_t p, int64_t begin, int64_t end, int64_t q) {
      const int64_t dx = tap % axis.taps * axis.dilation;
      for (int64_t i = begin; i < end; ++i) {
        const int64_t x = axis.Start(i) + dx;
        if (x >= 0 && x < axis.input) visit(tap, p + i, q + x);
      }
    };
    ParallelRanges(count, cost, [&](int64_t begin, int64_t end) {
      ForEachLinePair(window, tap / axis.taps, first + begin, first + end, visit_line);
    });
  }
}

}  // namespace pterun
