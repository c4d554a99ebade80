// Attention over a cache of keys and values, and writes to that cache. Tensors are
// [batch, token, head, channel].

#include "kernels/engines/attention.h"

#include <cmath>

#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"
#include "kernels/core/two_steps.h"

namespace pterun {
namespace {

void CheckPositions(int64_t start, int64_t count, const Tensor& cache) {
  if (start < 0 || start > cache.sizes[1] - count) {
    Fail("a step of length ", count, " at position ", start, " does not fit a cache of length ",
         cache.sizes[1]);
  }
}

void CheckEntries(const Tensor& entries, const Tensor& cache) {
  RequireRank(entries, 4, "the update");
  RequireRank(cache, 4, "the cache");
  RequireShape(entries, {cache.sizes[0], entries.sizes[1], cache.sizes[2], cache.sizes[3]},
               "the update");
  if (entries.dtype != cache.dtype) {
    Fail("the update is ", DTypeName(entries.dtype), ", but the cache is ", DTypeName(cache.dtype));
  }
}

void WriteEntries(const Tensor& entries, const Tensor& cache, int64_t start) {
  if (Numel(entries) > 0) ConvertTensor(Narrow(cache, 1, start, entries.sizes[1]), entries);
}

// (entries, cache, start_pos, ...) -> a placeholder, which is there because a call needs a result.
struct CacheUpdate {
  Call call;
  const Tensor &entries = call[0].tensor(), &cache = call[1].tensor();

  void Infer() const {
    CheckEntries(entries, cache);
    call.SetOutput(Dims{1});
  }
  void ClearPlaceholder() const { std::fill_n(Data<char>(call.output()), Bytes(call.output()), 0); }
};

struct UpdateCache : CacheUpdate {
  void Run() const {
    CheckPositions(call[2].integer(), entries.sizes[1], cache);
    WriteEntries(entries, cache, call[2].integer());
    ClearPlaceholder();
  }
};

// Each token goes to its own position, and start_pos is not used. Of repeats, the last wins.
struct UpdateCacheAtIndices : CacheUpdate {
  const Tensor& indices = call[3].tensor();

  void Infer() const {
    CacheUpdate::Infer();
    RequireInteger(indices, "the indices");
    RequireShape(indices, {entries.sizes[0], entries.sizes[1]}, "the indices");
    call.ReserveScratch(Numel(indices) * sizeof(int64_t));
  }

  void Run() const {
    int64_t* const positions = call.scratch<int64_t>();
    const int64_t count = Numel(indices), tokens = entries.sizes[1];
    ConvertTensor(DenseTensor(positions, PTERUN_INT64, Sizes(indices)), indices);
    for (int64_t i = 0; i < count; ++i) CheckPositions(positions[i], 1, cache);
    for (int64_t i = 0; i < count && Numel(entries) > 0; ++i) {
      WriteEntries(Narrow(Narrow(entries, 0, i / tokens, 1), 1, i % tokens, 1),
                   Narrow(cache, 0, i / tokens, 1), positions[i]);
    }
    ClearPlaceholder();
  }
};

// What the three kinds of attention share. The options are (mask, dropout, is_causal, scale).
class AttentionCall {
 public:
  struct Inputs {
    size_t key, value, start, options;
  };

  AttentionCall(Call call, Inputs inputs, bool heads_first = false)
      : call_(call),
        inputs_(inputs),
        heads_first_(heads_first),
        mask_(call[inputs.options].optional_tensor()),
        is_causal_(call[inputs.options + 2].boolean()),
        query_{TokensFirst(call[0].tensor(), "the query")},
        key_{TokensFirst(call[inputs.key].tensor(), "the key")},
        value_{TokensFirst(call[inputs.value].tensor(), "the value")} {}

  // Takes (zero_points, scales) for the query, key and value from the inputs at `first`.
  void ReadQuantization(size_t first) {
    for (AttentionOperand* operand : {&query_, &key_, &value_}) {
      const Tensor zero_points = TokensFirst(call_[first++].tensor(), "the zero points");
      const Tensor scales = TokensFirst(call_[first++].float32_tensor(), "the scales");
      if (zero_points.dtype != PTERUN_INT8) {
        Fail("the zero points are ", DTypeName(zero_points.dtype), ", but must be int8");
      }
      Dims sizes = Sizes(operand->values);
      sizes[3] = 1;
      RequireShape(zero_points, sizes, "the zero points");
      RequireShape(scales, sizes, "the scales");
      operand->quantization = {scales, zero_points};
    }
  }

  void Infer() const {
    const Tensor &query = query_.values, &key = key_.values, &value = value_.values;
    if (key.dtype != query.dtype || value.dtype != query.dtype) {
      Fail("the query, key and value are ", DTypeName(query.dtype), ", ", DTypeName(key.dtype),
           " and ", DTypeName(value.dtype), ", but must have one dtype");
    }
    if (!query_.quantization && WorkingType(query.dtype) != PTERUN_FLOAT32) {
      Unsupported("attention in ", DTypeName(query.dtype));
    }
    RequireShape(key, {query.sizes[0], key.sizes[1], key.sizes[2], query.sizes[3]}, "the key");
    RequireShape(value, Sizes(key), "the value");
    if (key.sizes[2] == 0 || query.sizes[2] % key.sizes[2] != 0) {
      Fail(query.sizes[2], " query heads cannot share ", key.sizes[2], " heads of keys");
    }
    if (const double dropout = call_[inputs_.options + 1].number(); dropout != 0) {
      Throw(PTERUN_ERROR_UNSUPPORTED, "a dropout of ", dropout,
            " is not supported; export the model in eval mode, with dropout_p=0");
    }
    if (mask_ && is_causal_) Fail("it has both a mask and is_causal");
    if (mask_ && Numel(*mask_) > 0) {
      RequireShape(call_[inputs_.options].float32_tensor(), {query.sizes[1], key.sizes[1]},
                   "the mask");
      call_.RequireLayout(inputs_.options);
    }
    RequireFloating(call_.output(), "the output");
    call_.SetOutput(Sizes(call_[0].tensor()));
    call_.ReserveScratch(AttentionScratchBytes(query, key.sizes[2]));
  }

  // With a mask the whole cache takes part. Without one it ends at the last query's position, even
  // if the call is not causal.
  Attention Checked() const {
    const int64_t start = call_[inputs_.start].integer(), tokens = query_.values.sizes[1];
    if (!mask_) CheckPositions(start, tokens, key_.values);
    const double usual_scale = 1 / std::sqrt(double(query_.values.sizes[3]));
    return {.query = query_,
            .key = key_,
            .value = value_,
            .output = TokensFirst(call_.output(), "the output"),
            .scale = float(call_[inputs_.options + 3].number_or(usual_scale)),
            .keys = mask_ ? key_.values.sizes[1] : start + tokens,
            .causal_offset = is_causal_ ? std::optional(start) : std::nullopt,
            .mask = mask_ && Numel(*mask_) > 0 ? Data<float>(*mask_) : nullptr};
  }

  void Run() const { Attend(Checked(), call_.scratch<float>()); }

 private:
  Tensor TokensFirst(Tensor tensor, const char* what) const {
    RequireRank(tensor, 4, what);
    if (heads_first_) {
      std::swap(tensor.sizes[1], tensor.sizes[2]);
      std::swap(tensor.strides[1], tensor.strides[2]);
    }
    return tensor;
  }

  Call call_;
  Inputs inputs_;
  bool heads_first_;
  const Tensor* mask_;
  bool is_causal_;
  AttentionOperand query_, key_, value_;
};

// (query, key, value, start_pos, options...)
struct PlainAttention : AttentionCall {
  explicit PlainAttention(Call call) : AttentionCall(call, {1, 2, 3, 4}) {}
};

// The same, then three pairs of zero points and scales, and whether heads come before tokens.
struct QuantizedAttention : AttentionCall {
  explicit QuantizedAttention(Call call) : AttentionCall(call, {1, 2, 3, 4}, call[14].boolean()) {
    const DType dtype = call[0].tensor().dtype;
    if (dtype == PTERUN_INT8) ReadQuantization(8);
    for (size_t input = 8; input < 14 && dtype != PTERUN_INT8; ++input) {
      if (!call[input].is_none()) Fail("it has scales or zero points for ", DTypeName(dtype));
    }
  }
};

// (query, key, value, key_cache, value_cache, start_pos, seq_len, options...)
struct CachingAttention {
  Call call;
  const AttentionCall attention{call, {3, 4, 5, 7}};

  void Infer() const {
    for (const size_t i : {1, 2}) CheckEntries(call[i].tensor(), call[i + 2].tensor());
    attention.Infer();
  }

  // Everything is checked before either cache changes.
  void Run() const {
    const int64_t start = call[5].integer();
    const Attention checked = attention.Checked();
    for (const size_t i : {1, 2}) {
      CheckPositions(start, call[i].tensor().sizes[1], call[i + 2].tensor());
    }
    for (const size_t i : {1, 2}) WriteEntries(call[i].tensor(), call[i + 2].tensor(), start);
    Attend(checked, call.scratch<float>());
  }
};

constexpr Definition kOperators[] = {
    Declare<InTwoSteps<QuantizedAttention>>("llama::custom_quantized_sdpa.out"),
    Declare<InTwoSteps<PlainAttention>>("llama::custom_sdpa.out"),
    Declare<InTwoSteps<CachingAttention>>("llama::sdpa_with_kv_cache.out"),
    Declare<InTwoSteps<UpdateCache>>("llama::update_cache.out"),
    Declare<InTwoSteps<UpdateCacheAtIndices>>("llama::update_cache_with_indices.out"),
};

}  // namespace

OperatorFamily attention_operators() { return kOperators; }

}  // namespace pterun
