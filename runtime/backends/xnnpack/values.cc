#include "runtime/backends/xnnpack/values.h"

#include <cmath>

#include "runtime/backends/xnnpack/flags.h"

namespace pterun::xnnpack {
namespace {

using Datatype = xnn::XNNDatatype;
using Scheme = xnn::XNNQuantParams;

struct Encoding {
  DType stored;
  Scheme scheme;
  bool is_int4 = false;  // Two to a byte.
};

Encoding EncodingOf(const xnn::XNNTensorValue& tensor) {
  switch (tensor.datatype()) {
    case Datatype::xnn_datatype_fp32:
    case Datatype::xnn_datatype_pfp32: return {PTERUN_FLOAT32, Scheme::NONE};
    case Datatype::xnn_datatype_fp16: return {PTERUN_FLOAT16, Scheme::NONE};
    case Datatype::xnn_datatype_bf16: return {PTERUN_BFLOAT16, Scheme::NONE};
    case Datatype::xnn_datatype_int32: return {PTERUN_INT32, Scheme::NONE};
    case Datatype::xnn_datatype_qint8: return {PTERUN_INT8, Scheme::PerTensorQuant};
    case Datatype::xnn_datatype_quint8: return {PTERUN_UINT8, Scheme::PerTensorQuant};
    case Datatype::xnn_datatype_qint32: return {PTERUN_INT32, Scheme::PerTensorQuant};
    case Datatype::xnn_datatype_qcint8: return {PTERUN_INT8, Scheme::PerChannelQuant};
    case Datatype::xnn_datatype_qcint32: return {PTERUN_INT32, Scheme::PerChannelQuant};
    case Datatype::xnn_datatype_qcint4: return {PTERUN_UINT8, Scheme::PerChannelQuant, true};
    case Datatype::xnn_datatype_qbint4: return {PTERUN_UINT8, Scheme::PerChannelGroupQuant, true};
    case Datatype::xnn_datatype_qdint8:
    case Datatype::xnn_datatype_qpint8: return {PTERUN_FLOAT32, Scheme::PerTokenDynamicQuant};
    case Datatype::xnn_datatype_invalid: break;
  }
  Unsupported("the datatype ", int(tensor.datatype()), " of value ", tensor.id_out());
}

struct Range {
  int64_t min;
  int64_t max;
};

Range RangeOf(DType dtype) {
  if (dtype == PTERUN_INT32) return {INT32_MIN, INT32_MAX};
  return dtype == PTERUN_INT8 ? Range{INT8_MIN, INT8_MAX} : Range{0, UINT8_MAX};
}

ByteSpan BytesOf(const flatbuffers::Vector<float>* list) {
  return list ? std::as_bytes(std::span(list->data(), list->size())) : ByteSpan();
}

}  // namespace

Values::Values(const Blob& blob, std::span<const pterun_value_id> arguments, Builder& graph)
    : blob_(blob), arguments_(arguments), graph_(graph) {
  for (const xnn::XValue* value : *blob.root().xvalues()) {
    Entry entry = ReadEntry(*value);
    const uint32_t id = entry.tensor->id_out();
    if (!entries_.emplace(id, std::move(entry)).second) Malformed("it has two values of id ", id);
  }
}

Values::Entry Values::ReadEntry(const xnn::XValue& value) {
  const auto* quantized = value.xvalue_union_as_XNNQuantizedTensorValue();
  Entry entry{quantized ? quantized->tensor_value() : value.xvalue_union_as_XNNTensorValue()};
  if (!entry.tensor) Malformed("a value is not a tensor");
  CheckFlags(*entry.tensor);
  const uint32_t id = entry.tensor->id_out();
  const Encoding encoding = EncodingOf(*entry.tensor);
  const bool has_parameters = quantized && quantized->quant_params();
  if (encoding.scheme != (has_parameters ? quantized->quant_params_type() : Scheme::NONE)) {
    Malformed("the quantization of value ", id, " does not suit ",
              xnn::EnumNameXNNDatatype(entry.tensor->datatype()));
  }
  if (!has_parameters) {
    // XN00 marks a float input like this, where XN01 converts it.
    const Datatype rounded = entry.tensor->dq_datatype();
    entry.rounded_axes = rounded != Datatype::xnn_datatype_invalid;
    if (entry.rounded_axes && rounded != Datatype::xnn_datatype_qint8) {
      Unsupported("dynamic quantization to ", xnn::EnumNameXNNDatatype(rounded));
    }
    return entry;
  }
  entry.per_channel = quantized->quant_params_as_PerChannelQuant();
  entry.per_block = quantized->quant_params_as_PerChannelGroupQuant();
  if ((entry.per_tensor = quantized->quant_params_as_PerTensorQuant())) {
    const float scale = entry.per_tensor->scale();
    const int64_t zero_point = entry.per_tensor->zero_point();
    const auto [min, max] = RangeOf(encoding.stored);
    if (!std::isfinite(scale) || scale <= 0 || zero_point < min || zero_point > max) {
      Malformed("value ", id, " has scale ", scale, " and zero point ", zero_point);
    }
  }
  if (const auto* dynamic = quantized->quant_params_as_PerTokenDynamicQuant()) {
    entry.rounded_axes = dynamic->num_nonbatch_dims();
    if (entry.rounded_axes < 1)
      Malformed("value ", id, " has a scale for ", entry.rounded_axes, " axes");
  }
  return entry;
}

Values::Entry& Values::At(uint32_t id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) Malformed("it refers to a missing value, ", id);
  return found->second;
}

DType Values::StoredDType(uint32_t id) { return EncodingOf(*At(id).tensor).stored; }

int Values::StatedRank(uint32_t id) { return ReadDims(At(id).tensor->dims()).size(); }

const xnn::PerTensorQuant* Values::Int8(uint32_t id) {
  return StoredDType(id) == PTERUN_INT8 ? At(id).per_tensor : nullptr;
}

int Values::RoundedAxes(uint32_t id) { return At(id).rounded_axes; }

// The blob sees a channels-last argument as NHWC. An axis of size 1 can make the planned layout
// ambiguous, so the sizes that the blob states decide if they can.
Operand Values::External(const Entry& entry) {
  const uint32_t index = entry.tensor->external_id();
  if (index >= arguments_.size()) {
    Malformed("it refers to argument ", index, ", but has ", arguments_.size());
  }
  const auto [term, order] = graph_.Describe(arguments_[index]);
  if (term.rank() != 4) return term;
  const Operand image(term, ImageAxes());
  const Dims stated = ReadDims(entry.tensor->dims());
  const bool fits_image =
      stated == Dims{image.size(0), image.size(1), image.size(2), image.size(3)};
  const bool is_image = fits_image == (stated == term.sizes) ? order == ImageAxes() : fits_image;
  return is_image ? image : Operand(term);
}

Term Values::Constant(const Entry& entry) {
  const Encoding encoding = EncodingOf(*entry.tensor);
  Dims sizes = ReadDims(entry.tensor->dims());
  if (encoding.is_int4 && !sizes.empty()) *(sizes.end() - 1) = CeilDiv(*(sizes.end() - 1), 2);
  return graph_.Borrow(encoding.stored, sizes, blob_.Constant(entry.tensor->constant_buffer_idx()));
}

Operand Values::Stored(uint32_t id) {
  Entry& entry = At(id);
  if (entry.stored) return *entry.stored;
  if (entry.tensor->flags() & kExternalInput) {
    // The exporter gives a tensor with no axes the shape [1].
    entry.stored = std::make_unique<Operand>(graph_.Raise(External(entry), 1));
  } else if (entry.tensor->constant_buffer_idx() != 0) {
    entry.stored = std::make_unique<Operand>(graph_.Raise(Constant(entry), 1));
  } else {
    Malformed("it reads value ", id, " before any node writes it");
  }
  return *entry.stored;
}

void Values::Store(uint32_t id, const Operand& stored) {
  Entry& entry = At(id);
  if (entry.stored || (entry.tensor->flags() & kExternalInput) ||
      entry.tensor->constant_buffer_idx() != 0) {
    Malformed("it writes value ", id, ", which is already defined");
  }
  entry.stored = std::make_unique<Operand>(graph_.Raise(stored, 1));
}

bool Values::AreStoredAlike(uint32_t a, uint32_t b) {
  const xnn::PerTensorQuant *first = At(a).per_tensor, *second = At(b).per_tensor;
  if (!first || !second) return At(a).is_plain() && At(b).is_plain();
  return StoredDType(a) == StoredDType(b) && first->scale() == second->scale() &&
         first->zero_point() == second->zero_point();
}

Operand Values::Read(uint32_t id) {
  Entry& entry = At(id);
  if (!entry.real) entry.real = std::make_unique<Operand>(Dequantize(entry, Stored(id)));
  return *entry.real;
}

Operand Values::Dequantize(const Entry& entry, const Operand& stored) {
  const Encoding encoding = EncodingOf(*entry.tensor);
  if (encoding.is_int4) Unsupported("int4 anywhere but in the rows of a fully connected weight");
  const Term& term = stored.term;
  const auto [min, max] = RangeOf(encoding.stored);
  if (entry.per_tensor) {
    return stored.With(graph_.Call("quantized_decomposed::dequantize_per_tensor.out",
                                   {term, entry.per_tensor->scale(), entry.per_tensor->zero_point(),
                                    min, max, encoding.stored, std::nullopt},
                                   PTERUN_FLOAT32, term.sizes));
  }
  if (entry.per_channel) {
    const int axis = entry.per_channel->channel_dim();
    if (axis < 0 || axis >= stored.rank()) {
      Malformed("shape ", term.sizes, " cannot have scales along axis ", axis);
    }
    return stored.With(graph_.Call("quantized_decomposed::dequantize_per_channel.out",
                                   {term, ChannelScales(entry, stored.size(axis)), std::nullopt,
                                    stored.axes[axis], min, max, encoding.stored, std::nullopt},
                                   PTERUN_FLOAT32, term.sizes));
  }
  const Operand real = stored.With(graph_.Cast(term, PTERUN_FLOAT32));
  return entry.rounded_axes ? RoundDynamically(graph_.Arrange(real), entry.rounded_axes) : real;
}

// For all but a fully connected node with quantized weights, whose operator rounds its own input.
Term Values::RoundDynamically(const Term& real, int axes) {
  if (axes > real.rank()) Malformed("shape ", real.sizes, " has a scale for ", axes, " axes");
  Arguments sizes;
  for (int axis = 0; axis < real.rank(); ++axis) sizes.push_back(graph_.Size(real, axis));
  const int batch_axes = real.rank() - axes;
  Arguments row_sizes(sizes.begin(), sizes.begin() + batch_axes);
  Dims row_bounds = DimSpan(real.sizes).first(batch_axes);
  row_sizes.emplace_back(-1);
  row_bounds.push_back(Product(DimSpan(real.sizes).subspan(batch_axes)));
  const Term rows = graph_.Reshape(real, row_sizes, row_bounds);

  const Term scales = graph_.Undeclared(PTERUN_FLOAT64), zeros = graph_.Undeclared(PTERUN_INT64);
  graph_.Define("quantized_decomposed::choose_qparams_per_token_asymmetric.out",
                {rows, int(PTERUN_INT8)}, {scales.id, zeros.id});
  Arguments inputs{rows, scales, zeros, INT8_MIN, INT8_MAX, int(PTERUN_INT8)};
  inputs[0] =
      graph_.Call("quantized_decomposed::quantize_per_token.out", inputs, PTERUN_INT8, row_bounds);
  inputs.emplace_back(int(PTERUN_FLOAT32));
  const Term rounded = graph_.Call("quantized_decomposed::dequantize_per_token.out", inputs,
                                   PTERUN_FLOAT32, row_bounds);
  return graph_.Reshape(rounded, sizes, real.sizes);
}

void Values::Write(uint32_t id, const Operand& real) {
  const Entry& entry = At(id);
  const DType dtype = StoredDType(id);
  if (IsFloating(dtype)) return Store(id, real);
  if (!entry.per_tensor) {
    Unsupported("arithmetic that gives ", xnn::EnumNameXNNDatatype(entry.tensor->datatype()));
  }
  const auto [min, max] = RangeOf(dtype);
  Store(id, real.With(graph_.Call("quantized_decomposed::quantize_per_tensor.out",
                                  {real.term, entry.per_tensor->scale(),
                                   entry.per_tensor->zero_point(), min, max, dtype},
                                  dtype, real.term.sizes)));
}

Term Values::ChannelScales(const Entry& entry, int64_t channels) {
  const uint32_t index = entry.per_channel->scale_buffer_idx();
  return graph_.Borrow(PTERUN_FLOAT32, {channels},
                       index ? blob_.Constant(index) : BytesOf(entry.per_channel->scale()));
}

Term Values::BlockScales(const Entry& entry, int64_t channels, int64_t depth) {
  const xnn::PerChannelGroupQuant& blocks = *entry.per_block;
  if (blocks.group_size() < 1 || depth % blocks.group_size() != 0) {
    Malformed("rows of ", depth, " cannot have blocks of ", blocks.group_size());
  }
  const Dims sizes{channels, depth / blocks.group_size()};
  if (const uint32_t index = blocks.scale_buffer_idx()) {
    return graph_.Borrow(PTERUN_BFLOAT16, sizes, blob_.Constant(index));
  }
  return graph_.Borrow(PTERUN_FLOAT32, sizes, BytesOf(blocks.scale()));
}

const Values::QuantizedWeight* Values::Quantized(uint32_t id, bool is_swapped) {
  Entry& entry = At(id);
  std::unique_ptr<QuantizedWeight>& quantized = entry.quantized[is_swapped];
  if (quantized) return quantized.get();
  const Encoding encoding = EncodingOf(*entry.tensor);
  const Dims stated = ReadDims(entry.tensor->dims());
  const int last = stated.size() - 1, row_axis = is_swapped ? last : 0;
  const bool is_symmetric_by_row =
      (entry.per_tensor && entry.per_tensor->zero_point() == 0) ||
      (entry.per_channel && entry.per_channel->channel_dim() == row_axis) ||
      (entry.per_block && entry.per_block->channel_dim() == row_axis);
  if (!is_symmetric_by_row || (encoding.is_int4 ? is_swapped : encoding.stored != PTERUN_INT8)) {
    return nullptr;
  }
  if (stated.size() < 2) Malformed("a weight has shape ", stated);
  Dims axes = Dims::Iota(stated.size());
  if (is_swapped) std::swap(axes[0], axes[last]);
  const Term weight = graph_.Arrange(Stored(id), axes);
  const int64_t channels = weight.sizes[0], depth = stated[axes[last]];
  const Term scales =
      entry.per_block
          ? BlockScales(entry, channels, depth)
          : graph_.Reshape(entry.per_channel ? ChannelScales(entry, channels)
                                             : graph_.Constant(entry.per_tensor->scale()),
                           Dims{-1, 1});
  quantized = std::make_unique<QuantizedWeight>(weight, scales, depth);
  return quantized.get();
}

void Values::Export() {
  for (const auto& [id, entry] : entries_) {
    if (!(entry.tensor->flags() & kExternalOutput)) continue;
    const Operand output = External(entry);
    const Operand result = entry.rounded_axes ? Read(id) : Stored(id);
    const Term term = output.rank() == 0 ? graph_.Reshape(result.term, Dims{})
                                         : graph_.Arrange(result, output.axes);
    graph_.Define("aten::_to_copy.out", {term, false, std::nullopt}, {output.term.id});
  }
}

}  // namespace pterun::xnnpack
