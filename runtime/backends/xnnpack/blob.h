#pragma once

#include <cstddef>
#include <span>

#include "pterun/plugin.h"
#include "runtime/backends/xnnpack/schema/runtime_schema_generated.h"
#include "runtime/support/dims.h"

namespace pterun::xnnpack {

namespace xnn = fb_xnnpack;

using ByteSpan = std::span<const std::byte>;

template <typename... Parts>
[[noreturn]] void Malformed(const Parts&... parts) {
  Throw(PTERUN_ERROR_FORMAT, "malformed delegate: ", parts...);
}

template <typename... Parts>
[[noreturn]] void Unsupported(const Parts&... parts) {
  Throw(PTERUN_ERROR_UNSUPPORTED, parts..., " is not supported");
}

// A delegate's verified bytes: a flatbuffer, alone or between a header and constant data.
class Blob {
 public:
  Blob(const pterun_delegate& delegate, pterun_graph* graph);

  // Its lists of nodes and values are not null.
  const xnn::XNNGraph& root() const { return *root_; }

  // The bytes of a constant, wherever the program keeps them.
  ByteSpan Constant(uint32_t index) const;

 private:
  pterun_graph* graph_;
  const xnn::XNNGraph* root_;
  bool has_header_;
  ByteSpan constants_;
};

// A list that is left out is empty.
Dims ReadDims(const flatbuffers::Vector<uint32_t>* list);

}  // namespace pterun::xnnpack
