#pragma once

#include <map>

#include "runtime/backends/xnnpack/builder.h"

namespace pterun::xnnpack {

// The id that stands for no value.
inline constexpr uint32_t kNoValue = UINT32_MAX;

// The blob's values, by id, and the tensors of the graph that hold them.
//
// Arithmetic is in float32 whatever a value's datatype: Read() widens or dequantizes, and Write()
// quantizes. Half precision is rounded only where the blob converts to it or returns it.
//
// Like XNNPACK, the translation works out shapes from the delegate's inputs. It trusts the sizes
// that the blob states only for constants.
class Values {
 public:
  Values(const Blob& blob, std::span<const pterun_value_id> arguments, Builder& graph);

  Operand Read(uint32_t id);
  void Write(uint32_t id, const Operand& real);

  // The elements as they are kept: integers for static quantization, and for dynamic quantization
  // the floats before they are rounded.
  Operand Stored(uint32_t id);
  void Store(uint32_t id, const Operand& stored);
  // Whether one value's stored elements mean the same in the other.
  bool AreStoredAlike(uint32_t a, uint32_t b);

  DType StoredDType(uint32_t id);
  int StatedRank(uint32_t id);
  // How many of its last axes share a scale, if it is quantized dynamically. Otherwise 0.
  int RoundedAxes(uint32_t id);

  // Null unless it is int8, with one scale.
  const xnn::PerTensorQuant* Int8(uint32_t id);

  // A weight as the quantized operators take it: [N, taps..., K], with scales [N or 1, blocks].
  struct QuantizedWeight {
    Term weight;
    Term scales;
    int64_t depth;  // K, which int4 rows hold in half as many bytes.

    bool is_int8_by_row() const { return weight.dtype == PTERUN_INT8 && scales.sizes[1] == 1; }
  };
  // Null unless it has symmetric int8 or int4 rows. The blob has N first, or else swapped with K.
  const QuantizedWeight* Quantized(uint32_t id, bool is_swapped);

  // Defines the delegate's outputs.
  void Export();

 private:
  struct Entry {
    const xnn::XNNTensorValue* tensor;
    // At most one of these is set.
    const xnn::PerTensorQuant* per_tensor = nullptr;
    const xnn::PerChannelQuant* per_channel = nullptr;
    const xnn::PerChannelGroupQuant* per_block = nullptr;
    int rounded_axes = 0;

    // A value costs little until a node uses it.
    std::unique_ptr<Operand> stored{};
    std::unique_ptr<Operand> real{};
    std::unique_ptr<QuantizedWeight> quantized[2]{};

    bool is_plain() const { return !per_tensor && !per_channel && !per_block && !rounded_axes; }
  };

  static Entry ReadEntry(const xnn::XValue& value);
  Entry& At(uint32_t id);
  Operand External(const Entry& entry);
  Term Constant(const Entry& entry);
  Term ChannelScales(const Entry& entry, int64_t channels);
  Term BlockScales(const Entry& entry, int64_t channels, int64_t depth);
  Operand Dequantize(const Entry& entry, const Operand& stored);
  Term RoundDynamically(const Term& real, int axes);

  const Blob& blob_;
  std::span<const pterun_value_id> arguments_;
  Builder& graph_;
  std::map<uint32_t, Entry> entries_;
};

}  // namespace pterun::xnnpack
