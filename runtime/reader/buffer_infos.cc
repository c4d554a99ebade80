#include "runtime/reader/buffer_infos.h"

namespace pterun {

// A graph's first values are the file's, where a buffer comes ahead of its views.
BufferInfos::BufferInfos(const pte::ExecutionPlan& plan, const Graph& graph) {
  std::vector<bool> is_described(graph.states.size());
  for (ValueId id = 0; const pte::EValue* value : Items(plan.values())) {
    const TensorValue* tensor = graph.tensor(id++);
    const pte::Tensor* stored = value->val_as_Tensor();
    if (!tensor || !stored || tensor->state < 0 || is_described[tensor->state]) continue;
    is_described[tensor->state] = true;

    Entry& entry = entries_.emplace_back();
    if (const pte::ExtraTensorInfo* extra = stored->extra_tensor_info()) {
      entry.name = View(extra->fully_qualified_name());
    }
    entry.value = DescribeTensor(*stored);
    entry.info = {entry.name.c_str(), &entry.value, graph.states[tensor->state].initial != nullptr};
  }
}

}  // namespace pterun
