#include <cstdlib>
#include <set>

#include "runtime/passes/graph_editor.h"
#include "runtime/passes/passes.h"
#include "runtime/registry/registry.h"

namespace pterun {
namespace {

struct CommonPass {
  std::string_view name;
  void (*run)(Graph&, const Target&);
};

template <void (*kRun)(Graph&)>
void ForAnyTarget(Graph& graph, const Target&) {
  kRun(graph);
}

void Fold(Graph& graph, const Target& target) { target.fold_constants(graph); }

constexpr CommonPass kRemoveDeadCode{"remove_dead_code", ForAnyTarget<RemoveDeadCode>};
constexpr CommonPass kMergeConstants{"merge_constants", ForAnyTarget<MergeConstants>};
constexpr CommonPass kFoldConstants{"fold_constants", Fold};

constexpr CommonPass kCommonPasses[] = {
    kRemoveDeadCode,
    {"remove_copies", ForAnyTarget<RemoveCopies>},
    {"keep_int8_weights", ForAnyTarget<KeepInt8Weights>},
    kRemoveDeadCode,
    kMergeConstants,
    kFoldConstants,
    {"update_in_place", ForAnyTarget<UpdateInPlace>},
    {"fuse_attention", FuseAttention},
    kRemoveDeadCode,
};

std::vector<const DevicePass*> RegisteredPasses() {
  std::vector<const DevicePass*> passes;
  while (const DevicePass* pass = PassRegistry().At(passes.size())) passes.push_back(pass);
  return passes;
}

// The setting may name the passes of any device.
std::set<std::string_view> DisabledPasses(std::span<const DevicePass* const> registered) {
  const char* setting = std::getenv("PTERUN_DISABLE_PASSES");
  std::set<std::string_view> known, disabled;
  for (const CommonPass& pass : kCommonPasses) known.insert(pass.name);
  for (const DevicePass* pass : registered) known.insert(pass->name);
  for (const auto part : std::views::split(std::string_view(setting ? setting : ""), ',')) {
    const std::string_view name(part.begin(), part.end());
    if (name == "all") return known;
    if (!known.contains(name)) {
      Throw(PTERUN_ERROR_INPUT, "PTERUN_DISABLE_PASSES names '", name, "', but the passes are ",
            known);
    }
    disabled.insert(*known.find(name));
  }
  return disabled;
}

class Pipeline {
 public:
  Pipeline(Graph& graph, const Target& target,
           const std::function<void(const Graph&)>& after_each_pass)
      : graph_(graph), target_(target), after_each_pass_(after_each_pass) {}

  void Run(const CommonPass& pass) {
    if (disabled_.contains(pass.name)) return;
    pass.run(graph_, target_);
    FinishPass();
  }

  void RunStage(pterun_pass_stage stage) {
    bool has_changed = false, has_calls_to_fold = false;
    for (const DevicePass* pass : registered_) {
      if (pass->stage != stage || pass->device != target_.device) continue;
      if (disabled_.contains(pass->name)) continue;
      GraphEditor editor(graph_, target_.precision);
      const auto run = [&] {
        Check(pass->run(&editor, pass->user_data));
        editor.Finish();
      };
      WithContext([&] { return Text("the pass ", pass->name); }, run);
      has_changed |= editor.has_changed();
      has_calls_to_fold |= editor.wrote_call_on_constants();
      FinishPass();
    }
    if (has_calls_to_fold) {
      Run(kMergeConstants);
      Run(kFoldConstants);
    }
    if (has_changed) Run(kRemoveDeadCode);
  }

 private:
  void FinishPass() {
    std::erase_if(graph_.nodes, [](const Node& node) { return node.kind == Node::Kind::kRemoved; });
    if (after_each_pass_) after_each_pass_(graph_);
  }

  Graph& graph_;
  const Target& target_;
  const std::function<void(const Graph&)>& after_each_pass_;
  const std::vector<const DevicePass*> registered_ = RegisteredPasses();
  const std::set<std::string_view> disabled_ = DisabledPasses(registered_);
};

}  // namespace

void Optimize(Graph& graph, const Target& target,
              const std::function<void(const Graph&)>& after_each_pass) {
  Pipeline pipeline(graph, target, after_each_pass);
  for (const CommonPass& pass : kCommonPasses) pipeline.Run(pass);
  for (const int stage : {PTERUN_STAGE_REWRITE, PTERUN_STAGE_LOWER, PTERUN_STAGE_FUSE}) {
    pipeline.RunStage(stage);
  }
}

}  // namespace pterun
