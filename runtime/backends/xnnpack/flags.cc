#include "runtime/backends/xnnpack/flags.h"

#include "runtime/compatibility/age.h"

namespace pterun::xnnpack {
namespace {

// All that ExecuTorch has a name for.
constexpr uint32_t kNamedNodeFlags = 0x7f;
constexpr uint32_t kNamedValueFlags = 0x07;

// These say how XNNPACK should use its threads and memory, and change no result.
constexpr uint32_t kHints = 0x10 | 0x20;
// Float32 weights in a float16 layer, which their datatype shows too.
constexpr uint32_t kFloat32Weights = 0x08;

uint32_t HonouredFlags(xnn::XNodeUnion kind) {
  using enum xnn::XNodeUnion;
  switch (kind) {
    case XNNBatchMatrixMultiply: return kTransposeRight;
    case XNNConv2d:
    case XNNConvTranspose2d:
    case XNNDepthwiseConv2d: return kFloat32Weights;
    case XNNFullyConnected: return kTransposeRight | kFloat32Weights;
    case XNNStaticResizeBilinear2D: return kAlignCorners;
    default: return 0;
  }
}

// Every kind has a field of this name, each at its own position.
uint32_t FlagsOf(const xnn::XNode& node) {
  const flatbuffers::TypeTable& kinds = *xnn::XNodeUnionTypeTable();
  const flatbuffers::TypeCode kind = kinds.type_codes[size_t(node.xnode_union_type())];
  const flatbuffers::TypeTable& type = *kinds.type_refs[kind.sequence_ref]();
  const std::span names(type.names, type.num_elems);
  const auto field = std::ranges::find(names, std::string_view("flags")) - names.begin();
  return static_cast<const flatbuffers::Table*>(node.xnode_union())
      ->GetField<uint32_t>(flatbuffers::FieldIndexToOffset(flatbuffers::voffset_t(field)), 0);
}

}  // namespace

void CheckFlags(const xnn::XNode& node) {
  // Only a global average can drop axes, but the exporter asks other pools to keep them too.
  const uint32_t flags =
      FlagsOf(node) & ~(kHints | kKeepAxes | HonouredFlags(node.xnode_union_type()));
  if (flags & ~kNamedNodeFlags) TooNew("it has the unknown flag ", flags & ~kNamedNodeFlags);
  if (flags) Unsupported("the flag ", flags);
}

void CheckFlags(const xnn::XNNTensorValue& value) {
  const uint32_t flags = value.flags() & ~(kExternalInput | kExternalOutput);
  if (flags & ~kNamedValueFlags) {
    TooNew("value ", value.id_out(), " has the unknown flag ", flags & ~kNamedValueFlags);
  }
  if (flags) Unsupported("the flag ", flags, " of value ", value.id_out());
}

}  // namespace pterun::xnnpack
