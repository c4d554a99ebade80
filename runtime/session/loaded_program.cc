#include "runtime/session/loaded_program.h"

#include <mutex>
#include <set>

#include "pterun/threadpool.h"
#include "runtime/executor/placement.h"
#include "runtime/passes/fold_constants.h"
#include "runtime/passes/passes.h"
#include "runtime/reader/read_method.h"
#include "runtime/weights/weight_loader.h"

namespace pterun {
namespace {

Resources ResourcesOf(const pterun_load_options& options) {
  if (options.threads < 0 || options.threads > PTERUN_MAX_THREADS) {
    Throw(PTERUN_ERROR_INPUT, "the thread count is ", options.threads, ", but must be from 1 to ",
          PTERUN_MAX_THREADS);
  }
  const Limits limits{options.memory_limit, options.loop_turns_limit, options.values_limit};
  CheckLimitValues(limits);
  return {options.threads, limits};
}

pterun_precision Checked(pterun_precision precision) {
  if (precision == PTERUN_PRECISION_F32 || precision == PTERUN_PRECISION_BF16) return precision;
  Throw(PTERUN_ERROR_INPUT, "no precision is ", precision);
}

void CheckStates(const Graph& graph) {
  int64_t bytes = 0;
  std::set<std::string_view> shared;
  for (const State& state : graph.states) {
    bytes += state.bytes;
    CheckLimit(PTERUN_LIMIT_MEMORY, bytes, "its buffers need");
    if (!state.shared_as.empty() && !shared.insert(state.shared_as).second) {
      Malformed("two of its buffers are called ", state.shared_as);
    }
  }
}

}  // namespace

LoadedProgram::LoadedProgram(const pterun_source& pte, std::span<const pterun_source> data,
                             const pterun_load_options& options)
    : resources_(ResourcesOf(options)),
      precision_(Checked(options.precision)),
      device_(Device::Open(options.device ? options.device : "cpu")) {
  const Resources::Scope scope(resources_);
  file_.emplace(pte, data);
  if (options.cache) cache_.emplace(options.cache);
  slots_.resize(file_->methods().size() * kPrecisions);
}

std::shared_ptr<const PlannedMethod> LoadedProgram::Method(std::string_view name,
                                                           pterun_precision precision) {
  Slot& slot = slots_[file_->IndexOf(name) * kPrecisions + Checked(precision)];
  const std::lock_guard planning(slot.planning);
  if (!slot.method) {
    std::shared_ptr<const PlannedMethod> method = MakePlan(name, precision);
    const std::lock_guard against_fork(slot.mutex);
    slot.method = std::move(method);
  }
  return slot.method;
}

std::shared_ptr<const PlannedMethod> LoadedProgram::MakePlan(std::string_view name,
                                                             pterun_precision precision) const {
  const Resources::Scope scope(resources_);
  device_.RefuseIfInherited();
  const size_t index = file_->IndexOf(name);
  const auto& signature = file_->methods()[index].signature();
  Graph graph = ReadMethod(*file_, name);
  graph.input_names = signature->input_names();
  BufferInfos buffers(file_->Plan(name), graph);
  CheckStates(graph);

  WeightLoader weights(device_, cache_ ? &*cache_ : nullptr);
  const auto fold = [&](Graph& folded) { FoldConstantsOnce(folded, weights); };
  Optimize(graph, {device_.table().name, precision, fold});
  const std::vector<Assignment> assignments = Place(graph, device_);
  weights.Finish(graph);

  auto plan = std::make_unique<const Plan>(std::move(graph), assignments, device_);
  return std::make_shared<const PlannedMethod>(index,
                                               std::make_shared<ExecutorPool>(std::move(plan)),
                                               signature, std::move(buffers), resources_);
}

}  // namespace pterun
