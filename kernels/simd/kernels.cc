// Compiled once for each instruction set, with PTERUN_ISA and HWY_BASELINE_TARGETS naming it.
//
// The set is switched on by Highway's pragma, not by -m flags. Standard library functions that this
// file happens to emit therefore stay safe for any CPU, whichever copy the linker keeps.

#include "kernels/simd/kernels.h"

#include <algorithm>
#include <cmath>

#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"

static_assert(HWY_TARGET == HWY_BASELINE_TARGETS);

HWY_BEFORE_NAMESPACE();
namespace pterun::simd::PTERUN_ISA {
namespace {

// clang-format off
#include "kernels/simd/vector-inl.h"
#include "kernels/simd/gemm-inl.h"
#include "kernels/simd/depthwise-inl.h"
#include "kernels/simd/math-inl.h"
#include "kernels/simd/rows-inl.h"
// clang-format on

#define PTERUN_QUOTE_TOKEN(token) #token
#define PTERUN_QUOTE(macro) PTERUN_QUOTE_TOKEN(macro)

constexpr Kernels MakeKernels() {
  Kernels kernels{};
  kernels.name = PTERUN_QUOTE(PTERUN_ISA);
  kernels.lanes = kLanes;
  AddGemm(kernels);
  kernels.depthwise = Depthwise;
  kernels.exp = Map<Exp>;
  kernels.tanh = Map<Tanh>;
  kernels.erf = Map<Erf>;
  kernels.sigmoid = Map<Sigmoid>;
  kernels.gelu = Map<Gelu>;
  kernels.gelu_tanh = Map<GeluTanh>;
  kernels.softmax = Softmax;
  kernels.log_softmax = LogSoftmax;
  kernels.weigh = Weigh;
  kernels.layer_norm = LayerNorm;
  return kernels;
}

}  // namespace

// Constant, so that no code of this instruction set runs when the library is loaded.
extern constinit const Kernels kKernels = MakeKernels();

}  // namespace pterun::simd::PTERUN_ISA
HWY_AFTER_NAMESPACE();
