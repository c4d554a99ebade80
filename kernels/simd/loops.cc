// Compiled once for each instruction set, as kernels.cc is.

#include "kernels/simd/loops.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <span>

#include "hwy/contrib/math/math-inl.h"
#include "hwy/highway.h"
#include "kernels/simd/functions.h"

static_assert(HWY_TARGET == HWY_BASELINE_TARGETS);

HWY_BEFORE_NAMESPACE();
namespace pterun::simd::PTERUN_ISA {

extern const Functions kFunctions;

namespace {

// clang-format off
#include "kernels/simd/vector-inl.h"
#include "kernels/simd/wide-inl.h"
#include "kernels/simd/math-inl.h"
#include "kernels/simd/chain-inl.h"
#include "kernels/simd/idioms-inl.h"
#include "kernels/simd/moving-inl.h"
#include "kernels/simd/reducing-inl.h"
#include "kernels/simd/columns-inl.h"
#include "kernels/simd/pooling-inl.h"
#include "kernels/simd/fourier-inl.h"
#include "kernels/simd/sampling-inl.h"
#include "kernels/simd/signal_winograd-inl.h"
#include "kernels/simd/strip-inl.h"
#include "kernels/simd/thin_convolution-inl.h"
// clang-format on

}  // namespace

void Chain(const ChainRun& run) {
  if (!RunIfIdiom(run)) RunChain(run);
}

extern constinit const Loops kLoops = {
    .look_up = LookUp,
    .sum_bytes = SumBytes,
    .copy_rows = CopyRows,
    .add_to_rows = AddToRows,
    .pick_rows = PickRows,
    .add_rows_at = AddRowsAt,
    .scale_rows = ScaleRows,
    .scale_alike = ScaleAlike,
    .transpose = Transpose,
    .gather = Gather,
    .gather_rows = GatherRows,
    .rows = {SumRows, MeasureRows, ExtremesOfRows<true>, ExtremesOfRows<false>},
    .columns = {FoldColumns<Sum>, MeasureColumns, ExtremesOfColumns<true>,
                ExtremesOfColumns<false>},
    .product_of_columns = FoldColumns<Product>,
    .softmax_of_columns = SoftmaxOfColumns,
    .blend = Blend,
    .add_rows = AddRows,
    .multiply_rows = MultiplyRows,
    .max_pool = PoolMaxima,
    .max_pool_with_positions = PoolMaximaWithPositions,
    .max_pool_int8 = PoolInt8Maxima,
    .average_pool = PoolAverages,
    .max_pool_rows = PoolMaximaOfRows,
    .average_pool_rows = PoolAveragesOfRows,
    .interpolate_rows = InterpolateRows,
    .interpolate = Interpolate,
    .sample_bilinearly = HWY_NATIVE_FMA ? SampleBilinearly : nullptr,
    .sample_bicubically = SampleBicubically,
    .fourier = {FourierPass,
                Twist,
                FoldSpectrum,
                {LoadComplexRows, StoreComplexRows},
                {LoadComplexColumns, StoreComplexColumns}},
    .signal_winograd = {SignalInput, SignalWeights, SignalOutput},
    .multiply_few_rows = MultiplyFewRows,
    .strip_width = kStripVectors * kWideLanes,
    .multiply_float64 = MultiplyStrip<double>,
    .multiply_int64 = MultiplyStrip<int64_t>,
    .narrow_groups = NarrowGroups,
    .planar = {ConvolvePlanes<1>, ConvolvePlanes<2>, ConvolvePlanes<3>, ConvolvePlanes<4>},
};

}  // namespace pterun::simd::PTERUN_ISA
HWY_AFTER_NAMESPACE();
