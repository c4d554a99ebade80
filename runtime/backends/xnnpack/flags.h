// XNNPACK's flags. A bit means different things on different kinds of node.
#pragma once

#include "runtime/backends/xnnpack/blob.h"

namespace pterun::xnnpack {

inline constexpr uint32_t kTransposeRight = 0x01;
inline constexpr uint32_t kAlignCorners = 0x08;
inline constexpr uint32_t kKeepAxes = 0x40;

inline constexpr uint32_t kExternalInput = 0x01;
inline constexpr uint32_t kExternalOutput = 0x02;

// Each throws if a flag is set that the translation does not honour.
void CheckFlags(const xnn::XNode& node);
void CheckFlags(const xnn::XNNTensorValue& value);

}  // namespace pterun::xnnpack
