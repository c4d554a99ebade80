// Attention over a cache of keys and values, and writes to that cache. Tensors are
// [batch, token, head, channel].

#include "kernels/engines/attention.h"

#include <cmath>

#include "kernels/core/operator.h"
#include "runtime/toolkit/shapes.h"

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

// A call needs a result, so the updates give one that means nothing.
void WritePlaceholder(Workspace& space) {
  const DType dtype = space.call.output().dtype;
  const Tensor placeholder = space.Write(dtype, dtype, Dims{1});
  if (!space.is_planning()) FillWithZeros(placeholder);
}

// (entries, cache, start_pos)
void UpdateCache(Workspace& space) {
  const Tensor &entries = space.call[0].tensor(), &cache = space.call[1].tensor();
  CheckEntries(entries, cache);
  WritePlaceholder(space);
  if (space.is_planning()) return;
  const int64_t start = space.call[2].integer();
  CheckPositions(start, entries.sizes[1], cache);
  WriteEntries(entries, cache, start);
}

// (entries, cache, start_pos, indices)
//
// Each token goes to its own position, and start_pos is not used. Of repeats, the last wins.
void UpdateCacheAtIndices(Workspace& space) {
  const Tensor &entries = space.call[0].tensor(), &cache = space.call[1].tensor();
  const Tensor& indices = space.call[3].tensor();
  CheckEntries(entries, cache);
  RequireInteger(indices, "the indices");
  RequireShape(indices, {entries.sizes[0], entries.sizes[1]}, "the indices");
  const int64_t* const positions = Data<int64_t>(space.Read(indices, PTERUN_INT64));
  WritePlaceholder(space);
  if (space.is_planning()) return;
  const int64_t count = Numel(indices), tokens = entries.sizes[1];
  for (int64_t i = 0; i < count; ++i) CheckPositions(positions[i], 1, cache);
  for (int64_t i = 0; i < count && Numel(entries) > 0; ++i) {
    WriteEntries(Narrow(Narrow(entries, 0, i / tokens, 1), 1, i % tokens, 1),
                 Narrow(cache, 0, i / tokens, 1), positions[i]);
  }
}

// Where the three kinds of attention have their inputs. The query is the first.
struct Inputs {
  size_t key;
  size_t value;
  size_t start;
  size_t options;  // (mask, dropout, is_causal, scale)
  // (zero_points, scales) for each of the query, key and value.
  std::optional<size_t> quantization = std::nullopt;
  bool heads_first = false;
};

Tensor TokensFirst(Tensor tensor, const Inputs& inputs, const char* what) {
  RequireRank(tensor, 4, what);
  if (inputs.heads_first) {
    std::swap(tensor.sizes[1], tensor.sizes[2]);
    std::swap(tensor.strides[1], tensor.strides[2]);
  }
  return tensor;
}

// As [batch, head, repeat, token, channel].
Tensor RepeatHeads(const Tensor& tensor, int64_t repeats) {
  const int64_t *sizes = tensor.sizes, *strides = tensor.strides;
  return StridedTensor(tensor.data, tensor.dtype,
                       Dims{sizes[0], sizes[2], repeats, sizes[1], sizes[3]},
                       Dims{strides[0], strides[2], 0, strides[1], strides[3]});
}

// `operand` counts through the query, key and value.
Matrices ReadOperand(const Call& call, const Inputs& inputs, size_t operand, const Tensor& values,
                     int64_t repeats) {
  Matrices matrices(RepeatHeads(values, repeats));
  if (!inputs.quantization) return matrices;
  const size_t first = *inputs.quantization + 2 * operand;
  const Tensor zero_points = TokensFirst(call[first].tensor(), inputs, "the zero points");
  const Tensor scales = TokensFirst(call[first + 1].float32_tensor(), inputs, "the scales");
  if (zero_points.dtype != PTERUN_INT8) {
    Fail("the zero points are ", DTypeName(zero_points.dtype), ", but must be int8");
  }
  const Dims sizes{values.sizes[0], values.sizes[1], values.sizes[2], 1};
  RequireShape(zero_points, sizes, "the zero points");
  RequireShape(scales, sizes, "the scales");
  matrices.quantization = {RepeatHeads(scales, repeats), RepeatHeads(zero_points, repeats)};
  return matrices;
}

void CheckOperands(const Tensor& query, const Tensor& key, const Tensor& value, bool is_quantized) {
  if (key.dtype != query.dtype || value.dtype != query.dtype) {
    Fail("the query, key and value are ", DTypeName(query.dtype), ", ", DTypeName(key.dtype),
         " and ", DTypeName(value.dtype), ", but must have one dtype");
  }
  if (!is_quantized && WorkingType(query.dtype) != PTERUN_FLOAT32) {
    Unsupported("attention in ", DTypeName(query.dtype));
  }
  RequireShape(key, {query.sizes[0], key.sizes[1], key.sizes[2], query.sizes[3]}, "the key");
  RequireShape(value, Sizes(key), "the value");
  if (key.sizes[2] == 0 || query.sizes[2] % key.sizes[2] != 0) {
    Fail(query.sizes[2], " query heads cannot share ", key.sizes[2], " heads of keys");
  }
}

// Checks the call and describes its output.
Attention ReadAttention(Workspace& space, const Inputs& inputs) {
  const Call& call = space.call;
  const Tensor query = TokensFirst(call[0].tensor(), inputs, "the query");
  const Tensor key = TokensFirst(call[inputs.key].tensor(), inputs, "the key");
  const Tensor value = TokensFirst(call[inputs.value].tensor(), inputs, "the value");
  CheckOperands(query, key, value, inputs.quantization.has_value());
  if (const double dropout = call[inputs.options + 1].number(); dropout != 0) {
    Throw(PTERUN_ERROR_UNSUPPORTED, "a dropout of ", dropout,
          " is not supported; export the model in eval mode, with dropout_p=0");
  }
  const Tensor* const mask = call[inputs.options].optional_tensor();
  const bool is_causal = call[inputs.options + 2].boolean();
  if (mask && is_causal) Fail("it has both a mask and is_causal");
  RequireFloating(call.output(), "the output");
  const DType dtype = call.output().dtype;
  const Tensor output = space.Write(dtype, dtype, Sizes(call[0].tensor()));

  const int64_t tokens = query.sizes[1], group = query.sizes[2] / key.sizes[2];
  const double usual_scale = 1 / std::sqrt(double(query.sizes[3]));
  Attention attention{.query = ReadOperand(call, inputs, 0, query, 1),
                      .key = ReadOperand(call, inputs, 1, key, group),
                      .value = ReadOperand(call, inputs, 2, value, group),
                      .output = Matrices(RepeatHeads(TokensFirst(output, inputs, "the output"), 1)),
                      .scale = float(call[inputs.options + 3].number_or(usual_scale))};
  if (mask && Numel(*mask) > 0) {
    RequireShape(call[inputs.options].float32_tensor(), {tokens, key.sizes[1]}, "the mask");
    const Dims sizes{query.sizes[0], query.sizes[2], tokens, key.sizes[1]};
    attention.mask = Matrices(Broadcast(space.Read(*mask, PTERUN_FLOAT32), sizes));
  }
  if (space.is_planning()) return attention;

  // With a mask the whole cache takes part. Without one it ends at the last query's position, even
  // if the call is not causal.
  const int64_t start = call[inputs.start].integer();
  if (!mask) {
    CheckPositions(start, tokens, key);
    attention.keys = start + tokens;
  }
  if (is_causal) attention.causal_offset = start;
  return attention;
}

// (query, key, value, start_pos, options...)
void PlainAttention(Workspace& space) {
  Attend(space, ReadAttention(space, {.key = 1, .value = 2, .start = 3, .options = 4}));
}

// The same, then three pairs of zero points and scales, and whether heads come before tokens.
void QuantizedAttention(Workspace& space) {
  const Call& call = space.call;
  Inputs inputs{.key = 1, .value = 2, .start = 3, .options = 4, .heads_first = call[14].boolean()};
  const DType dtype = call[0].tensor().dtype;
  if (dtype == PTERUN_INT8) inputs.quantization = 8;
  for (size_t input = 8; input < 14 && dtype != PTERUN_INT8; ++input) {
    if (!call[input].is_none()) Fail("it has scales or zero points for ", DTypeName(dtype));
  }
  Attend(space, ReadAttention(space, inputs));
}

// (query, key, value, key_cache, value_cache, start_pos, seq_len, options...)
//
// Everything is checked before either cache changes.
void CachingAttention(Workspace& space) {
  const Call& call = space.call;
  for (const size_t i : {1, 2}) CheckEntries(call[i].tensor(), call[i + 2].tensor());
  const Attention attention =
      ReadAttention(space, {.key = 3, .value = 4, .start = 5, .options = 7});
  if (!space.is_planning()) {
    const int64_t start = call[5].integer();
    for (const size_t i : {1, 2}) {
      CheckPositions(start, call[i].tensor().sizes[1], call[i + 2].tensor());
    }
    for (const size_t i : {1, 2}) WriteEntries(call[i].tensor(), call[i + 2].tensor(), start);
  }
  Attend(space, attention);
}

constexpr Definition kOperators[] = {
    Declare<QuantizedAttention>("llama::custom_quantized_sdpa.out"),
    Declare<PlainAttention>("llama::custom_sdpa.out"),
    Declare<CachingAttention>("llama::sdpa_with_kv_cache.out"),
    Declare<UpdateCache>("llama::update_cache.out"),
    Declare<UpdateCacheAtIndices>("llama::update_cache_with_indices.out"),
};

}  // namespace

OperatorFamily attention_operators() { return kOperators; }

}  // namespace pterun
