#include <cstdlib>
#include <set>

#include "runtime/passes/passes.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace pterun {
namespace {

struct Pass {
  std::string_view name;
  void (*run)(Graph&);
};

// The first folding shows the later passes what is constant; the second does what they set up.
constexpr Pass kPipeline[] = {
    {"remove_dead_code", RemoveDeadCode},  {"remove_copies", RemoveCopies},
    {"merge_constants", MergeConstants},   {"fold_constants", FoldConstants},
    {"update_in_place", UpdateInPlace},    {"fuse_attention", FuseAttention},
    {"remove_dead_code", RemoveDeadCode},  {"pack_weights", PackWeights},
    {"fold_batch_norm", FoldBatchNorm},    {"absorb_padding", AbsorbPadding},
    {"allow_winograd", AllowWinograd},     {"fuse_epilogues", FuseEpilogues},
    {"fold_constants", FoldConstants},     {"remove_dead_code", RemoveDeadCode},
    {"fuse_elementwise", FuseElementwise}, {"fuse_epilogues", FuseActivations},
    {"fuse_separable", FuseSeparable},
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

constexpr size_t kManyBytes = 8 << 20;

// The weights that folding has freed lie between those that it keeps, where glibc leaves them
// resident.
void ReturnFreedMemory() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace

void Optimize(Graph& graph, const std::function<void(const Graph&)>& after_each_pass) {
  const std::set<std::string_view> disabled = DisabledPasses();
  for (const Pass& pass : kPipeline) {
    if (disabled.contains(pass.name)) continue;
    pass.run(graph);
    std::erase_if(graph.nodes, [](const Node& node) { return node.kind == Node::Kind::kRemoved; });
    if (after_each_pass) after_each_pass(graph);
  }
  size_t bytes = 0;
  for (const Value& value : graph.values) {
    if (!value.tensor || !value.tensor->storage) continue;
    value.tensor->storage->Own();
    bytes += value.tensor->storage->bytes().size();
  }
  if (bytes >= kManyBytes) ReturnFreedMemory();
}

}  // namespace pterun
