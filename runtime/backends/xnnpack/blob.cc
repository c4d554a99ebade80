#include "runtime/backends/xnnpack/blob.h"

#include <cstring>

#include "runtime/compatibility/unknown_parts.h"

namespace pterun::xnnpack {
namespace {

// Where things are in the header. Bytes 4 to 7 name it, as they name a flatbuffer.
constexpr size_t kFlatbufferOffsetAt = 10;
constexpr size_t kFlatbufferSizeAt = 14;
constexpr size_t kConstantsOffsetAt = 18;
constexpr size_t kConstantsSizeAt = 22;

ByteSpan Part(ByteSpan bytes, uint64_t offset, uint64_t size, const char* what) {
  if (offset > bytes.size() || size > bytes.size() - offset) {
    Malformed(what, " takes ", size, " bytes from ", offset, ", but there are ", bytes.size());
  }
  return bytes.subspan(offset, size);
}

template <typename T>
T HeaderField(ByteSpan bytes, size_t offset) {
  T field;
  std::memcpy(&field, Part(bytes, offset, sizeof(T), "a field of its header").data(), sizeof(T));
  return field;
}

std::string_view Identifier(ByteSpan bytes) {
  return {reinterpret_cast<const char*>(Part(bytes, 4, 4, "its identifier").data()), 4};
}

const xnn::XNNGraph* Verified(ByteSpan flatbuffer) {
  const std::string_view identifier = Identifier(flatbuffer);
  if (identifier != "XN00" && identifier != "XN01") {
    RefuseOtherVersion("it", "schema", identifier, "XN01");
    Malformed("it is not an XNNPACK graph");
  }
  const auto* start = reinterpret_cast<const uint8_t*>(flatbuffer.data());
  // The verifier checks alignment from the start of the buffer only.
  if (uintptr_t(start) % alignof(uint64_t) != 0) Malformed("its graph is not aligned");
  flatbuffers::Verifier::Options options;
  options.max_tables = flatbuffer.size() / sizeof(flatbuffers::uoffset_t);
  if (flatbuffer.size() >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      !flatbuffers::Verifier(start, flatbuffer.size(), options)
           .VerifyBuffer<xnn::XNNGraph>(nullptr)) {
    Malformed("the ", flatbuffer.size(), " bytes of its graph fail verification");
  }
  const xnn::XNNGraph* root = xnn::GetXNNGraph(start);
  const std::string_view version = root->version() ? root->version()->c_str() : "";
  if (!version.empty() && version != "0") {
    TooNew("it has graph version ", version, ", but this pterun reads version 0");
  }
  // What the root gains takes effect through a node or a value.
  UnknownParts(std::array{xnn::XNNGraphTypeTable()}).Refuse("it", *root);
  return root;
}

template <typename List>
auto ConstantEntry(const List* list, uint32_t index) {
  const size_t count = list ? list->size() : 0;
  if (index >= count) Malformed("it refers to constant ", index, ", but has ", count);
  return list->Get(index);
}

}  // namespace

Blob::Blob(const pterun_delegate& delegate, pterun_graph* graph) : graph_(graph) {
  const ByteSpan bytes(static_cast<const std::byte*>(delegate.blob), delegate.blob_size);
  ByteSpan flatbuffer = bytes;
  RefuseOtherVersion("it", "header", Identifier(bytes), "XH00");
  has_header_ = Identifier(bytes) == "XH00";
  if (has_header_) {
    flatbuffer = Part(bytes, HeaderField<uint32_t>(bytes, kFlatbufferOffsetAt),
                      HeaderField<uint32_t>(bytes, kFlatbufferSizeAt), "its graph");
    constants_ = Part(bytes, HeaderField<uint32_t>(bytes, kConstantsOffsetAt),
                      HeaderField<uint64_t>(bytes, kConstantsSizeAt), "its constant data");
  }
  root_ = Verified(flatbuffer);
  if (!root_->xnodes() || !root_->xvalues()) Malformed("it lacks its list of nodes or of values");
}

ByteSpan Blob::Constant(uint32_t index) const {
  if (!has_header_) {
    const auto* storage = ConstantEntry(root_->constant_buffer(), index)->storage();
    return storage ? std::as_bytes(std::span(storage->data(), storage->size())) : ByteSpan();
  }
  const xnn::ConstantDataOffset& entry = *ConstantEntry(root_->constant_data(), index);
  if (!entry.named_key() || entry.named_key()->size() == 0) {
    return Part(constants_, entry.offset(), entry.size(), "a constant");
  }
  const void* bytes;
  size_t size;
  Check(pterun_graph_find_data(graph_, entry.named_key()->c_str(), &bytes, &size));
  return Part({static_cast<const std::byte*>(bytes), size}, 0, entry.size(), "a named constant");
}

Dims ReadDims(const flatbuffers::Vector<uint32_t>* list) {
  Dims dims;
  for (uint32_t i = 0; list && i < list->size(); ++i) dims.push_back(list->Get(i));
  return dims;
}

}  // namespace pterun::xnnpack
