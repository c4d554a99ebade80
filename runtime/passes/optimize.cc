#include <cstdlib>
#include <set>

#include "runtime/passes/passes.h"

namespace pterun {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(Graph&, const Target&);
  bool is_for_cpu = false;
};

template <void (*kRun)(Graph&)>
void Plain(Graph& graph, const Target&) {
  kRun(graph);
}

void Fold(Graph& graph, const Target& target) { target.fold_constants(graph); }

// The first folding shows the later passes what is constant; the second does what they set up.
constexpr Pass kPipeline[] = {
    {"remove_dead_code", Plain<RemoveDeadCode>},
    {"remove_copies", Plain<RemoveCopies>},
    {"merge_constants", Plain<MergeConstants>},
    {"fold_constants", Fold},
    {"update_in_place", Plain<UpdateInPlace>},
    {"fuse_attention", FuseAttention},
    {"remove_dead_code", Plain<RemoveDeadCode>},
    {"pack_weights", PackWeights, true},
    {"fold_batch_norm", Plain<FoldBatchNorm>, true},
    {"absorb_padding", Plain<AbsorbPadding>, true},
    {"allow_winograd", Plain<AllowWinograd>, true},
    {"fuse_epilogues", Plain<FuseEpilogues>, true},
    {"fold_constants", Fold},
    {"remove_dead_code", Plain<RemoveDeadCode>},
    {"fuse_elementwise", Plain<FuseElementwise>, true},
    {"fuse_epilogues", Plain<FuseActivations>, true},
    {"fuse_separable", Plain<FuseSeparable>, true},
};

std::set<std::string_view> DisabledPasses() {
  const char* setting = std::getenv("PTERUN_DISABLE_PASSES");
  std::set<std::string_view> known, disabled;
  for (const Pass& pass : kPipeline) known.insert(pass.name);
  for (const auto part : std::views::split(std::string_view(setting ? setting : ""), ',')) {
    const std::string_view name(part.begin(), part.end());
    if (name == "all") return known;
    if (!known.contains(name)) {
      Throw(PTERUN_ERROR_INPUT, "PTERUN_DISABLE_PASSES names '", name, "', but the passes are ",
            known);
    }
    disabled.insert(name);
  }
  return disabled;
}

}  // namespace

void Optimize(Graph& graph, const Target& target,
              const std::function<void(const Graph&)>& after_each_pass) {
  const std::set<std::string_view> disabled = DisabledPasses();
  for (const Pass& pass : kPipeline) {
    if (disabled.contains(pass.name) || (pass.is_for_cpu && target.device != "cpu")) continue;
    pass.run(graph, target);
    std::erase_if(graph.nodes, [](const Node& node) { return node.kind == Node::Kind::kRemoved; });
    if (after_each_pass) after_each_pass(graph);
  }
}

}  // namespace pterun
