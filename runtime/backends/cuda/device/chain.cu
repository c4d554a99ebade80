// Steps name their operands by number, and registers have no numbers at run time. So each thread
// keeps its slots in a column of shared memory, which no other thread touches.

#include "runtime/backends/cuda/device/chain_steps.cuh"
#include "runtime/backends/cuda/device/elements.cuh"
#include "runtime/backends/cuda/device/threads.cuh"

namespace pterun::cuda {
namespace chain {

template <typename T, int kLanes, int kThreads>
__device__ __forceinline__ Lanes<T, kLanes> Evaluate(const Program& program,
                                                     Lanes<T, kLanes> (&slots)[kSlots][kThreads],
                                                     Side side) {
  Lanes<T, kLanes> result{};
#pragma unroll 1
  for (int index = 0; index < program.count; ++index) {
    const Step& step = program.steps[index];
    Lanes<T, kLanes> operands[3];
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      const T constant = BitCast<T>(
          std::conditional_t<sizeof(T) == sizeof(Bits), Bits, uint32_t>(step.constants[i]));
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        operands[i].of[lane] = step.operands[i] == kConstant ? constant : result.of[lane];
      }
      if (step.operands[i] < kSlots) operands[i] = slots[step.operands[i]][threadIdx.x];
    }
    result = Apply(step.op, operands[0], operands[1], operands[2], side);
    if (step.result < kSlots) slots[step.result][threadIdx.x] = result;
  }
  return result;
}

__device__ __forceinline__ bool IsRead(const Input& input, Side side) {
  return input.side == Side::kBoth || input.side == side;
}

template <typename T, int kThreads>
__device__ __forceinline__ void RunOneByOne(const Arguments<PTERUN_MAX_RANK>& p,
                                            Lanes<T, 1> (&slots)[kSlots][kThreads]) {
  for (int64_t index = ThreadInGrid(); index < p.layout.count; index += ThreadsInGrid()) {
    const auto at = p.layout.Locate(index);
    const Side side = at.of[1] < p.split ? Side::kFirst : Side::kSecond;
    // All the loads start before any is waited for.
    Bits loaded[kMaxInputs] = {};
#pragma unroll
    for (int i = 0; i < kMaxInputs; ++i) {
      const Input& input = p.inputs[i];
      if (i < p.input_count && IsRead(input, side)) {
        loaded[i] = LoadBits(input.data, input.bytes, at.of[kFirstInput + i] + input.offset);
      }
    }
#pragma unroll
    for (int i = 0; i < kMaxInputs; ++i) {
      if (i >= p.input_count) continue;
      if constexpr (std::is_integral<T>::value) {
        slots[i][threadIdx.x].of[0] = DecodeWhole(loaded[i], p.inputs[i].dtype);
      } else {
        slots[i][threadIdx.x].of[0] = DecodeFloat(loaded[i], p.inputs[i].dtype);
      }
    }
    const T result = Evaluate(p.program, slots, side).of[0];
    if constexpr (std::is_integral<T>::value) {
      StoreInteger(p.output, p.dtype, at.of[0], result);
    } else {
      StoreFloat(p.output, p.dtype, at.of[0], result);
    }
  }
}

using Quad = Lanes<float, 4>;

// The bits as they lie in memory, from the first lane on.
__device__ __forceinline__ Quad LoadUndecoded(const Input& input, int64_t offset) {
  const void* const from = static_cast<const uint8_t*>(input.data) + offset * input.bytes;
  const int bytes = input.repeats ? input.bytes : 4 * input.bytes;
  if (bytes == 16) {
    const float4 whole = *static_cast<const float4*>(from);
    return {{whole.x, whole.y, whole.z, whole.w}};
  }
  const Bits bits = LoadBits(from, bytes, 0);
  return {{BitCast<float>(uint32_t(bits)), BitCast<float>(uint32_t(bits >> 32)), 0, 0}};
}

__device__ __forceinline__ Quad Decode(const Input& input, const Quad& undecoded) {
  const Bits low = BitCast<uint32_t>(undecoded.of[0]) | Bits{BitCast<uint32_t>(undecoded.of[1])}
                                                            << 32;
  if (input.repeats) {
    const float one = DecodeFloat(low, input.dtype);
    return {{one, one, one, one}};
  }
  Quad result;
#pragma unroll
  for (int lane = 0; lane < 4; ++lane) {
    const Bits bits = input.bytes == 4   ? BitCast<uint32_t>(undecoded.of[lane])
                      : input.bytes == 2 ? low >> 16 * lane & 0xffff
                                         : low >> 8 * lane & 0xff;
    result.of[lane] = DecodeFloat(bits, input.dtype);
  }
  return result;
}

// For float32, or a dtype of one or two bytes.
__device__ __forceinline__ void StoreQuad(void* data, pterun_dtype dtype, int64_t offset,
                                          const Quad& quad) {
  if (dtype == PTERUN_FLOAT32) {
    static_cast<float4*>(data)[offset >> 2] =
        float4{quad.of[0], quad.of[1], quad.of[2], quad.of[3]};
    return;
  }
  const int bytes = BytesOf(dtype);
  Bits packed = 0;
#pragma unroll
  for (int lane = 0; lane < 4; ++lane) {
    packed |= Trimmed(EncodeFloat(quad.of[lane], dtype), dtype) << 8 * bytes * lane;
  }
  StoreBits(data, 4 * bytes, offset >> 2, packed);
}

}  // namespace chain

PTERUN_KERNEL(ChainQuads) {
  using chain::kMaxInputs;
  __shared__ chain::Quad slots[chain::kSlots][kChainQuads.threads];
  for (int64_t index = ThreadInGrid(); index < p.layout.count; index += ThreadsInGrid()) {
    const auto at = p.layout.Locate(index);
    const chain::Side side = at.of[1] < p.split ? chain::Side::kFirst : chain::Side::kSecond;
    // All the loads start before any is waited for.
    chain::Quad loaded[kMaxInputs] = {};
#pragma unroll
    for (int i = 0; i < kMaxInputs; ++i) {
      const chain::Input& input = p.inputs[i];
      if (i < p.input_count && IsRead(input, side)) {
        loaded[i] = LoadUndecoded(input, at.of[chain::kFirstInput + i] + input.offset);
      }
    }
#pragma unroll
    for (int i = 0; i < kMaxInputs; ++i) {
      if (i < p.input_count) slots[i][threadIdx.x] = loaded[i];
    }
#pragma unroll 1
    for (int i = 0; i < p.input_count; ++i) {
      if (p.inputs[i].dtype == PTERUN_FLOAT32 && !p.inputs[i].repeats) continue;
      slots[i][threadIdx.x] = Decode(p.inputs[i], slots[i][threadIdx.x]);
    }
    StoreQuad(p.output, p.dtype, at.of[0], Evaluate(p.program, slots, side));
  }
}

PTERUN_KERNEL(ChainFloats) {
  __shared__ chain::Lanes<float, 1> slots[chain::kSlots][kChainFloats.threads];
  RunOneByOne(p, slots);
}

PTERUN_KERNEL(ChainIntegers) {
  __shared__ chain::Lanes<int64_t, 1> slots[chain::kSlots][kChainIntegers.threads];
  RunOneByOne(p, slots);
}

}  // namespace pterun::cuda
