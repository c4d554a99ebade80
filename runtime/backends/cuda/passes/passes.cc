#include "runtime/backends/cuda/passes/passes.h"

#include "runtime/backends/cuda/passes/rms_norm.h"
#include "runtime/toolkit/rms_norm.h"

namespace pterun::cuda {
namespace {

void FuseNorms(Graph& graph) { FuseRmsNorm(graph, kRmsNorm); }

constexpr pterun_pass kPasses[] = {
    DeclarePass<PackWeights>("pack_weights", "cuda", PTERUN_STAGE_LOWER),
    DeclarePass<FoldBatchNorm>("fold_batch_norm", "cuda", PTERUN_STAGE_LOWER),
    DeclarePass<AbsorbPadding>("absorb_padding", "cuda", PTERUN_STAGE_LOWER),
    DeclarePass<FuseEpilogues>("fuse_epilogues", "cuda", PTERUN_STAGE_LOWER),
    DeclarePass<JoinQuantizedLayers>("join_quantized_layers", "cuda", PTERUN_STAGE_LOWER),
    DeclarePass<FuseNorms>("fuse_rms_norm", "cuda", PTERUN_STAGE_LOWER),
    // Last, so that it takes only what no larger kernel has absorbed.
    {sizeof(pterun_pass), "fuse_elementwise", "cuda", PTERUN_STAGE_FUSE, FuseElementwise, {}},
};

}  // namespace

void RegisterPasses() {
  for (const pterun_pass& pass : kPasses) Check(pterun_register_pass(&pass));
}

}  // namespace pterun::cuda
