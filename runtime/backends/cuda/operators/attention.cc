// Attention that a pass has recognized, attention over a cache, and writes to that cache.

#include "runtime/backends/cuda/engines/attention.h"

#include <cmath>

#include "runtime/backends/cuda/device/caches.h"
#include "runtime/backends/cuda/operator.h"
#include "runtime/backends/cuda/strided.h"
#include "runtime/toolkit/shapes.h"

namespace pterun::cuda {
namespace {

Tensor Swapped(Tensor tensor, int first, int second) {
  std::swap(tensor.sizes[first], tensor.sizes[second]);
  std::swap(tensor.strides[first], tensor.strides[second]);
  return tensor;
}

// (query, key, value, keys_are_rows, score_shape?, mask?, scale, zero_if_hidden, allows_bfloat16)
template <bool kMaskFills>
void FusedAttention(Work& work) {
  const Call& call = work.call;
  const Tensor &given_key = call[1].tensor(), &output = call.output();
  const Tensor key =
      call[3].boolean() ? given_key : Swapped(given_key, given_key.rank - 2, given_key.rank - 1);
  Attention attention{.query = call[0].tensor(),
                      .key = key,
                      .value = call[2].tensor(),
                      .output = output,
                      .mask_fills = kMaskFills,
                      .scale = float(call[6].number())};
  // A product over no keys is zero.
  attention.zero_if_hidden = call[7].boolean() || attention.keys == 0;
  if (const Tensor* mask = call[5].optional_tensor()) {
    const Dims flat{output.sizes[0], output.sizes[1], attention.keys};
    attention.mask =
        Broadcast(*mask, call[4].is_none() ? flat : ResolveShape(call[4].dims(), Product(flat)));
  }
  Attend(work, attention);
}

// The tensors of the rest are [batch, token, head, channel].

void CheckPositions(int64_t start, int64_t count, const Tensor& cache) {
  if (start < 0 || start > cache.sizes[1] - count) {
    Fail("a step of length ", count, " at position ", start, " does not fit a cache of length ",
         cache.sizes[1]);
  }
}

void WriteEntries(Work& work, const Tensor& entries, const Tensor& cache, int64_t start) {
  if (Numel(entries) > 0) work.Copy(Narrow(cache, 1, start, entries.sizes[1]), entries);
}

// A call needs a result, so the updates give one that means nothing.
void WritePlaceholder(Work& work) {
  if (work.call.IsUsed(0)) work.Zero(work.call.output());
}

// (entries, cache, start_pos)
void UpdateCache(Work& work) {
  if (work.is_planning()) return;
  const Tensor &entries = work.call[0].tensor(), &cache = work.call[1].tensor();
  const int64_t start = work.call[2].integer();
  CheckPositions(start, entries.sizes[1], cache);
  WriteEntries(work, entries, cache, start);
  WritePlaceholder(work);
}

// (entries, cache, start_pos, indices)
void UpdateCacheAtIndices(Work& work) {
  const Tensor &entries = work.call[0].tensor(), &cache = work.call[1].tensor();
  const Tensor positions = work.Read(work.call[3].tensor(), PTERUN_INT64);
  const auto two_axes = [&](int first, DimSpan cache_strides) {
    const DimSpan sizes = Sizes(entries).subspan(first, 2);
    const Tensor both[] = {
        StridedTensor(nullptr, cache.dtype, sizes, cache_strides),
        StridedTensor(nullptr, cache.dtype, sizes, Strides(entries).subspan(first, 2))};
    return StridedInOrder<2>(both, Dims::Iota(2));
  };
  work.Launch(kUpdateCacheAtPositions, {Numel(positions)},
              {.cache = cache.data,
               .entries = entries.data,
               .positions = Data<int64_t>(positions),
               .fault = work.fault(),
               .tokens = entries.sizes[1],
               .capacity = cache.sizes[1],
               .position_stride = cache.strides[1],
               .element_bytes = int32_t(ElementSize(cache.dtype)),
               .starts = two_axes(0, Dims{cache.strides[0], 0}),
               .entry = two_axes(2, Strides(cache).last(2))});
  WritePlaceholder(work);
}

// Where the three kinds of attention have their inputs. The query is the first.
struct Inputs {
  size_t key;  // The value follows it.
  size_t start;
  size_t options;  // (mask, dropout, is_causal, scale)
  // For int8: (zero_points, scales) for each of the query, key and value.
  size_t quantization = 0;
  bool heads_first = false;

  Tensor TokensFirst(const Tensor& tensor) const {
    return heads_first ? Swapped(tensor, 1, 2) : tensor;
  }
};

// As [batch, head, repeat, token, channel].
Tensor RepeatHeads(const Tensor& tensor, int64_t repeats) {
  const int64_t *sizes = tensor.sizes, *strides = tensor.strides;
  return StridedTensor(tensor.data, tensor.dtype,
                       Dims{sizes[0], sizes[2], repeats, sizes[1], sizes[3]},
                       Dims{strides[0], strides[2], 0, strides[1], strides[3]});
}

// The query, key or value in float32. If that takes a copy, it has only the first `tokens`.
Tensor ReadOperand(Work& work, const Inputs& inputs, size_t operand, int64_t tokens) {
  const auto input = [&](size_t index) { return inputs.TokensFirst(work.call[index].tensor()); };
  const Tensor given = input(operand == 0 ? 0 : inputs.key + operand - 1);
  if (given.dtype == PTERUN_FLOAT32) return given;
  const Tensor copy = work.Temporary(PTERUN_FLOAT32, Sizes(given));
  const Tensor to = Narrow(copy, 1, 0, tokens), from = Narrow(given, 1, 0, tokens);
  if (given.dtype != PTERUN_INT8) {
    work.Copy(to, from);
    return copy;
  }
  const auto parameter = [&](size_t which) {
    const Tensor all = input(inputs.quantization + 2 * operand + which);
    return Broadcast(Narrow(all, 1, 0, tokens), Sizes(to));
  };
  const Tensor zero_points = parameter(0), scales = parameter(1);
  work.Launch(kDequantizeTokens, GridFor(kDequantizeTokens, Numel(to)),
              {Data<float>(to), Data<int8_t>(from), Data<int8_t>(zero_points), Data<float>(scales),
               StridedOver(to, from, zero_points, scales)});
  return copy;
}

// With a mask the whole cache takes part. Without one it ends at the last query's position, even if
// the call is not causal.
int64_t CountKeysInUse(const Work& work, const Inputs& inputs) {
  const Call& call = work.call;
  const Tensor key = inputs.TokensFirst(call[inputs.key].tensor());
  if (work.is_planning() || !call[inputs.options].is_none()) return key.sizes[1];
  const int64_t start = call[inputs.start].integer();
  const int64_t tokens = inputs.TokensFirst(call[0].tensor()).sizes[1];
  CheckPositions(start, tokens, key);
  return start + tokens;
}

void AttendToCache(Work& work, const Inputs& inputs, int64_t keys) {
  const Call& call = work.call;
  const int64_t tokens = inputs.TokensFirst(call[0].tensor()).sizes[1];
  const Tensor query = ReadOperand(work, inputs, 0, tokens);
  const Tensor key = ReadOperand(work, inputs, 1, keys), value = ReadOperand(work, inputs, 2, keys);
  const int64_t group = query.sizes[2] / key.sizes[2];
  const double usual_scale = 1 / std::sqrt(double(query.sizes[3]));
  Attention attention{.query = RepeatHeads(query, 1),
                      .key = RepeatHeads(key, group),
                      .value = RepeatHeads(value, group),
                      .output = RepeatHeads(inputs.TokensFirst(work.Write(PTERUN_FLOAT32)), 1),
                      .scale = float(call[inputs.options + 3].number_or(usual_scale)),
                      .keys = keys};
  if (const Tensor* mask = call[inputs.options].optional_tensor(); mask && Numel(*mask) > 0) {
    attention.mask = Broadcast(*mask, Dims{query.sizes[0], query.sizes[2], tokens, key.sizes[1]});
  }
  if (!work.is_planning() && call[inputs.options + 2].boolean()) {
    attention.causal_offset = call[inputs.start].integer();
  }
  Attend(work, attention);
}

// (query, key, value, start_pos, options...)
void PlainAttention(Work& work) {
  const Inputs inputs{.key = 1, .start = 3, .options = 4};
  AttendToCache(work, inputs, CountKeysInUse(work, inputs));
}

// The same, then three pairs of zero points and scales, and whether heads come before tokens.
void QuantizedAttention(Work& work) {
  const Inputs inputs{.key = 1,
                      .start = 3,
                      .options = 4,
                      .quantization = 8,
                      .heads_first = work.call[14].boolean()};
  AttendToCache(work, inputs, CountKeysInUse(work, inputs));
}

// (query, key, value, key_cache, value_cache, start_pos, seq_len, options...)
//
// Everything is checked before either cache changes.
void CachingAttention(Work& work) {
  const Call& call = work.call;
  const Inputs inputs{.key = 3, .start = 5, .options = 7};
  const int64_t keys = CountKeysInUse(work, inputs);
  if (!work.is_planning()) {
    const int64_t start = call[inputs.start].integer();
    for (const size_t i : {1, 2}) {
      CheckPositions(start, call[i].tensor().sizes[1], call[i + 2].tensor());
    }
    for (const size_t i : {1, 2}) WriteEntries(work, call[i].tensor(), call[i + 2].tensor(), start);
  }
  AttendToCache(work, inputs, keys);
}

constexpr Implementation kOperators[] = {
    Standard("llama::custom_quantized_sdpa.out", QuantizedAttention),
    Standard("llama::custom_sdpa.out", PlainAttention),
    Standard("llama::sdpa_with_kv_cache.out", CachingAttention),
    Standard("llama::update_cache.out", UpdateCache, nullptr),
    Standard("llama::update_cache_with_indices.out", UpdateCacheAtIndices, IsReal),
    Standard("pterun::attention", FusedAttention<false>),
    Standard("pterun::filled_attention", FusedAttention<true>),
};

}  // namespace

Family attention_operators() { return kOperators; }

}  // namespace pterun::cuda
