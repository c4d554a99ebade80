#include "kernels/passes/passes.h"

#include "runtime/toolkit/rms_norm.h"

namespace pterun::cpu {
namespace {

static_assert(std::ranges::is_sorted(kOperators, {}, [](const Schema& schema) {
  return std::string_view(schema.name);
}));

template <void (*kRewrite)(Graph&)>
constexpr pterun_pass Pass(const char* name, pterun_pass_stage stage) {
  return DeclarePass<kRewrite>(name, "cpu", stage);
}

void PackWeights(Graph& graph) {
  PackFloatWeights(graph);
  PackQuantizedWeights(graph);
}

void FuseNorms(Graph& graph) { FuseRmsNorm(graph, fused::kRmsNorm); }

constexpr pterun_pass kPasses[] = {
    Pass<RecoverBatchNorm>("recover_batch_norm", PTERUN_STAGE_REWRITE),
    Pass<TrimFilters>("trim_filters", PTERUN_STAGE_REWRITE),
    Pass<FlipTransposed>("flip_transposed", PTERUN_STAGE_REWRITE),
    Pass<FuseNorms>("fuse_rms_norm", PTERUN_STAGE_LOWER),
    Pass<SkipUnreadRows>("skip_unread_rows", PTERUN_STAGE_LOWER),
    Pass<FuseRotations>("fuse_rotations", PTERUN_STAGE_LOWER),
    Pass<FuseSums>("fuse_sums", PTERUN_STAGE_LOWER),
    Pass<FuseExperts>("fuse_experts", PTERUN_STAGE_LOWER),
    Pass<JoinGathers>("join_gathers", PTERUN_STAGE_LOWER),
    Pass<DeferGathers>("defer_gathers", PTERUN_STAGE_LOWER),
    Pass<WrapEdges>("wrap_edges", PTERUN_STAGE_LOWER),
    Pass<WriteSlices>("write_slices", PTERUN_STAGE_LOWER),
    Pass<FlattenJoins>("flatten_joins", PTERUN_STAGE_LOWER),
    Pass<QuantizeBeforeMoving>("quantize_before_moving", PTERUN_STAGE_LOWER),
    Pass<KeepBytes>("keep_bytes", PTERUN_STAGE_LOWER),
    Pass<TurnBeforeEnlarging>("turn_before_enlarging", PTERUN_STAGE_LOWER),
    Pass<PackWeights>("pack_weights", PTERUN_STAGE_LOWER),
    Pass<ConvolveSignals>("convolve_signals", PTERUN_STAGE_LOWER),
    Pass<AddBranches>("add_branches", PTERUN_STAGE_LOWER),
    Pass<FoldBatchNorm>("fold_batch_norm", PTERUN_STAGE_LOWER),
    Pass<ConvolveFewerPixels>("convolve_fewer_pixels", PTERUN_STAGE_LOWER),
    Pass<FuseBatchNorm>("fuse_batch_norm", PTERUN_STAGE_LOWER),
    Pass<AbsorbPadding>("absorb_padding", PTERUN_STAGE_LOWER),
    Pass<AllowWinograd>("allow_winograd", PTERUN_STAGE_LOWER),
    Pass<FuseEpilogues>("fuse_epilogues", PTERUN_STAGE_LOWER),
    Pass<FuseGates>("fuse_gates", PTERUN_STAGE_FUSE),
    Pass<FuseElementwise>("fuse_elementwise", PTERUN_STAGE_FUSE),
    Pass<FuseActivations>("fuse_epilogues", PTERUN_STAGE_FUSE),
    Pass<FuseJoins>("fuse_joins", PTERUN_STAGE_FUSE),
    Pass<FuseSiblings>("fuse_siblings", PTERUN_STAGE_FUSE),
    Pass<PairTerms>("pair_terms", PTERUN_STAGE_FUSE),
    Pass<FuseSeparable>("fuse_separable", PTERUN_STAGE_FUSE),
};

}  // namespace

void RegisterPasses() {
  for (const pterun_pass& pass : kPasses) Check(pterun_register_pass(&pass));
}

}  // namespace pterun::cpu
