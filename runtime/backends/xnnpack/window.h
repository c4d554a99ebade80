// What the nodes that work on NHWC images share. Every term here is NCHW.
#pragma once

#include "runtime/backends/xnnpack/nodes.h"

namespace pterun::xnnpack {

inline Term ReadImages(const Node& node, uint32_t id) {
  return node.graph.Arrange(node.values.Read(id), ImageAxes());
}

// Each member is {vertical, horizontal}.
struct Window {
  template <typename Table>
  Window(const Table& table, const Dims& taps, const Dims& stride, const Dims& dilation)
      : taps(taps),
        stride(stride),
        dilation(dilation),
        before{table.padding_top(), table.padding_left()},
        after{table.padding_bottom(), table.padding_right()} {
    for (const int64_t number :
         {taps[0], taps[1], stride[0], stride[1], dilation[0], dilation[1]}) {
      if (number < 1 || number > INT32_MAX) {
        Malformed("a window has size ", taps, ", stride ", stride, " and dilation ", dilation);
      }
    }
  }

  int64_t Span(int axis) const { return (taps[axis] - 1) * dilation[axis] + 1; }

  Dims ResultSizes(const Term& images, int64_t channels) const {
    Dims sizes{images.sizes[0], channels};
    for (const int axis : {0, 1}) {
      const int64_t room = images.sizes[2 + axis] + before[axis] + after[axis] - Span(axis);
      if (room < 0)
        Malformed("a window that spans ", Span(axis), " does not fit shape ", images.sizes);
      sizes.push_back(room / stride[axis] + 1);
    }
    return sizes;
  }

  // Whether ATen's pooling, which pads both sides alike and by at most half a window, can do it.
  bool SuitsPooling() const { return before == after && HasSmallLead(); }
  bool HasSmallLead() const { return 2 * before[0] <= taps[0] && 2 * before[1] <= taps[1]; }

  // Whether the padding after the images gives the windows of ATen's ceil mode.
  bool IsCeilMode(const Term& images) const {
    bool matches = !images.is_dynamic && HasSmallLead();
    for (const int axis : {0, 1}) {
      const int64_t size = images.sizes[2 + axis];
      const int64_t room = size + 2 * before[axis] - Span(axis);
      const int64_t last = CeilDiv(room, stride[axis]);
      matches = matches && room >= 0 && last * stride[axis] < size + before[axis] &&
                last + 1 == ResultSizes(images, 1)[2 + axis];
    }
    return matches;
  }

  Term Padded(Builder& graph, const Term& images, double value) const {
    if (before == Dims{0, 0} && after == before) return images;
    return graph.Pad(images, {0, 0, before[0], before[1]}, {0, 0, after[0], after[1]}, value);
  }

  Dims taps, stride, dilation, before, after;
};

}  // namespace pterun::xnnpack
