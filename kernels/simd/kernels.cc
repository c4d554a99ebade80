// Compiled once for each instruction set, with PTERUN_ISA and HWY_BASELINE_TARGETS naming it.
//
// The set is switched on by Highway's pragma, not by -m flags. Standard library functions that this
// file happens to emit therefore stay safe for any CPU, whichever copy the linker keeps.

#include "kernels/simd/kernels.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <span>

#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"
#include "kernels/simd/attention.h"
#include "kernels/simd/expanding.h"

static_assert(HWY_TARGET == HWY_BASELINE_TARGETS);

HWY_BEFORE_NAMESPACE();
namespace pterun::simd::PTERUN_ISA {

// In functions.cc and loops.cc.
extern const Functions kFunctions;
extern const Loops kLoops;
void Chain(const ChainRun& run);
extern const PairedKernels kPaired;  // In paired.cc.

namespace {

// clang-format off
#include "kernels/simd/vector-inl.h"
#include "kernels/simd/extensions-inl.h"
#include "kernels/simd/gemm-inl.h"
#include "kernels/simd/quantized_gemm-inl.h"
#include "kernels/simd/grid-inl.h"
#include "kernels/simd/line_tiles-inl.h"
#if PTERUN_HAS_AMX
#include "kernels/simd/amx-inl.h"
#endif
#if HWY_ARCH_ARM
#include "kernels/simd/neon_tiles-inl.h"
#else
template <typename Kind> using ByLane = Kind;  // Here a broadcast is part of a load.
#endif
#include "kernels/simd/int4-inl.h"
#include "kernels/simd/expanding-inl.h"
#include "kernels/simd/narrowing-inl.h"
#include "kernels/simd/sliding_window-inl.h"
#include "kernels/simd/depthwise-inl.h"
#include "kernels/simd/int8_depthwise-inl.h"
#include "kernels/simd/winograd-inl.h"
#include "kernels/simd/math-inl.h"
#include "kernels/simd/rows-inl.h"
#include "kernels/simd/short_rows-inl.h"
#include "kernels/simd/rotation-inl.h"
#include "kernels/simd/attention-inl.h"
// clang-format on

#define PTERUN_QUOTE_TOKEN(token) #token
#define PTERUN_QUOTE(macro) PTERUN_QUOTE_TOKEN(macro)

constexpr Kernels MakeKernels() {
  Kernels kernels{};
  kernels.name = PTERUN_QUOTE(PTERUN_ISA);
  kernels.lanes = kLanes;
  kernels.tile_vectors = kTileVectors;
  AddTiles<ByLane<Float32Tile>>(kernels);
  kernels.tiles[int(Operands::kFloat32)].lines = kLineConvolvers<Float32Line>;
  AddTiles<HalfTile<hwy::float16_t>>(kernels);
  AddTiles<HalfTile<hwy::bfloat16_t>>(kernels);
  AddTiles<PackedInt8Tile>(kernels);
  kernels.tiles[int(Operands::kInt8)].multiply_columns = MultiplyInt8Columns<PortableInt8>;
  AddTiles<Int8Tile<PortableInt8, 4>>(kernels);
  AddTiles<WideningTile<8>>(kernels);
  AddTiles<WideningTile<4>>(kernels);
  kernels.to_int8 = ToInt8;
  kernels.depthwise = kDepthwise<float>;
  kernels.depthwise_int8 = kDepthwise<int8_t>;
  kernels.winograd = {WinogradInput, WinogradWeights, nullptr, WinogradOutput};
  if constexpr (kRegisters >= 32) kernels.winograd.multiply_few = WinogradFewTiles;
  kernels.chain = Chain;
  kernels.functions = &kFunctions;
  kernels.loops = &kLoops;
#if HWY_TARGET == HWY_AVX3
  kernels.paired = &kPaired;
#endif
  kernels.exp = Map<Exp>;
  kernels.tanh = Map<Tanh>;
  kernels.erf = Map<Erf>;
  kernels.sigmoid = Map<Sigmoid>;
  kernels.gelu = MapEach<Gelu<4>, Gelu<1>>;
  kernels.gelu_tanh = MapEach<GeluTanh<4>, GeluTanh<1>>;
  kernels.softmax = Softmax;
  kernels.log_softmax = LogSoftmax;
  kernels.attention = &kAttention;
  kernels.expanding = &kExpanding<PairwiseInt4>;
  kernels.layer_norm = LayerNorm;
  kernels.multiply_by_vectors = MultiplyByVectors;
  kernels.rms_norm = RmsNorm;
  kernels.rotate_pairs = RotatePairs;
  kernels.rotate_halves = RotateHalves;
  return kernels;
}

#if PTERUN_HAS_INT8
constexpr Kernels WithInt8(Kernels kernels) {
  kernels.name = HWY_ARCH_ARM ? "neon_dot" : PTERUN_QUOTE(PTERUN_ISA) "_vnni";
  AddTiles<ByLane<Int8Tile<NativeInt8, 8>>>(kernels);
  kernels.tiles[int(Operands::kInt8)].multiply_columns = MultiplyInt8Columns<NativeInt8>;
  kernels.tiles[int(Operands::kInt8)].lines = kLineConvolvers<Int8Line<NativeInt8>>;
  AddTiles<Int8Tile<NativeInt8, 4>>(kernels);
  kernels.expanding = &kExpanding<NativeInt4>;
  kernels.depthwise_of_bytes = {Int8Depthwise<NativeInt8>, NativeInt8::kInputOffset};
  return kernels;
}
#endif

#if PTERUN_HAS_BFLOAT16
constexpr Kernels WithBfloat16(Kernels kernels) {
  kernels.name = PTERUN_QUOTE(PTERUN_ISA) "_bf16";
  AddTiles<ByLane<Bfloat16Tile>>(kernels);
  kernels.attention = &kAttentionWithBfloat16;
  kernels.to_bfloat16 = ToBfloat16;
  kernels.pair_as_bfloat16 = PairAsBfloat16;
  return kernels;
}

// With the instructions that multiply whole matrices.
constexpr Kernels WithMatrices(Kernels kernels) {
#if PTERUN_HAS_AMX
  kernels.name = "amx";
  kernels.tiles[int(Operands::kInt8)].multiply_stack = MultiplyStack<Int8Matrices>;
  kernels.tiles[int(Operands::kBfloat16)].multiply_stack = MultiplyStack<Bfloat16Matrices>;
#else
  kernels.name = "neon_i8mm";
  AddTiles<PairedInt8Tile>(kernels);
#endif
  return kernels;
}
#endif

}  // namespace

// Constant, so that no code of this instruction set runs when the library is loaded.
extern constinit const Kernels kKernels = MakeKernels();
#if PTERUN_HAS_INT8
extern constinit const Kernels kWithInt8 = WithInt8(MakeKernels());
#endif
#if PTERUN_HAS_BFLOAT16
extern constinit const Kernels kWithBfloat16 = WithBfloat16(WithInt8(MakeKernels()));
extern constinit const Kernels kWithMatrices = WithMatrices(WithBfloat16(WithInt8(MakeKernels())));
#endif

}  // namespace pterun::simd::PTERUN_ISA
HWY_AFTER_NAMESPACE();
