#include "runtime/executor/placement.h"

#include <map>

namespace pterun {
namespace {

enum class Direction { kToDevice, kToHost };

// Both tensors are dense, in one order.
template <Direction kDirection>
pterun_error* Transfer(pterun_call* call, const Tensor& to, const Tensor& from) {
  return Guard([&] {
    Stream& stream = *Step::Of(call).context()->stream;
    if (kDirection == Direction::kToDevice) return stream.Upload(to.data, from.data, Bytes(from));
    stream.Download(to.data, from.data, Bytes(from));
    stream.Wait();
  });
}

pterun_error* InferTransfer(pterun_call* call) {
  return Guard([&] {
    const Tensor& from = *call->inputs[0]->as.tensor;
    const Dims order = MemoryOrder(from);
    Step::Of(call).RequireLayout(0, order.data());
    Step::Of(call).SetOutput(0, Sizes(from), order);
  });
}

// (tensor) -> its copy on the other side
template <Direction kDirection>
pterun_error* RunTransfer(pterun_call* call) {
  return Transfer<kDirection>(call, *call->outputs[0]->as.tensor, *call->inputs[0]->as.tensor);
}

// (tensor, its copy that a call has changed)
template <Direction kDirection>
pterun_error* RunWriteBack(pterun_call* call) {
  const Tensor &to = *call->inputs[0]->as.tensor, &from = *call->inputs[1]->as.tensor;
  if (!SameShape(to, from) || !IsDense(to, MemoryOrder(from))) {
    return pterun_error_new(PTERUN_ERROR_UNSUPPORTED,
                            "an operator that reshapes its input must run where that input lies");
  }
  return Transfer<kDirection>(call, to, from);
}

using enum Direction;
constexpr pterun_operator kUpload = {"upload", 1, 0, 0, InferTransfer, RunTransfer<kToDevice>, {}};
constexpr pterun_operator kDownload = {"download",           1, 0, 0, InferTransfer,
                                       RunTransfer<kToHost>, {}};
constexpr pterun_operator kUploadBack = {"upload", 2, 0, 1, {}, RunWriteBack<kToDevice>, {}};
constexpr pterun_operator kDownloadBack = {"download", 2, 0, 1, {}, RunWriteBack<kToHost>, {}};

bool ReadsOnlyShapes(const Node& node) { return node.Has(traits::kReadsOnlyShapes); }

std::vector<Assignment> FindKernels(const Graph& graph, const Device& device) {
  std::vector<Assignment> assignments(graph.nodes.size());
  if (!device.table().find_kernel) return assignments;
  const Usage usage(graph);
  Frame frame(graph);
  const auto is_tensor = [&](ValueId id) { return graph.tensor(id) != nullptr; };
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (node.kind != Node::Kind::kCall || !node.op->run || ShapeReadsData(graph, node) ||
        !std::ranges::all_of(node.outputs, is_tensor)) {
      continue;
    }
    const Step call(graph, usage, node, frame);
    pterun_kernel kernel{};
    if (!device.table().find_kernel(device.context(), node.op, &call, &kernel)) continue;
    if (!kernel.run)
      Throw(PTERUN_ERROR_EXECUTION, node.Describe(), ": the device's kernel has no `run`");
    assignments[index] = {device.has_own_memory(), kernel};
  }
  return assignments;
}

bool IsAlwaysView(const Node& node) { return node.kind == Node::Kind::kCall && !node.op->run; }

// For each node, whether it computes only numbers, or integers that end as numbers. On the host
// that needs no wait for the device.
std::vector<bool> FindShapeArithmetic(const Graph& graph) {
  std::vector<bool> is_arithmetic(graph.nodes.size()), is_data(graph.values.size());
  for (const Graph::Output& output : graph.outputs) is_data[output.value] = true;
  const Usage usage(graph);
  const auto ends_as_number = [&](ValueId id) {
    const TensorValue* tensor = graph.tensor(id);
    if (!tensor) return true;
    return !is_data[id] && usage.IsStable(id) && tensor->dtype == PTERUN_INT64;
  };
  const auto is_small = [&](ValueId id) {
    constexpr int64_t kMostElements = 4096;
    const TensorValue* tensor = graph.tensor(id);
    return !tensor || (tensor->dtype == PTERUN_INT64 && tensor->shape &&
                       Product(tensor->shape->sizes) <= kMostElements);
  };
  for (int index = int(graph.nodes.size()) - 1; index >= 0; --index) {
    const Node& node = graph.nodes[index];
    bool holds = !node.HasEffects() && std::ranges::all_of(node.outputs, ends_as_number);
    if (std::ranges::any_of(node.outputs, [&](ValueId id) { return graph.tensor(id); })) {
      graph.ForEachRead(node, [&](ValueId id) { holds &= is_small(id); });
    }
    is_arithmetic[index] = holds;
    if (!holds && !ReadsOnlyShapes(node)) {
      graph.ForEachRead(node, [&](ValueId id) { is_data[id] = true; });
    }
  }
  return is_arithmetic;
}

// For each value, whether a kernel of the device reads it, or a view of it.
std::vector<bool> FindReadOnDevice(const Graph& graph, std::span<const Assignment> chosen) {
  std::vector<bool> is_read(graph.values.size());
  for (int index = int(graph.nodes.size()) - 1; index >= 0; --index) {
    const Node& node = graph.nodes[index];
    const bool reads =
        IsAlwaysView(node)
            ? std::ranges::any_of(node.outputs, [&](ValueId id) { return is_read[id]; })
            : chosen[index].on_device && !ReadsOnlyShapes(node);
    if (reads) graph.ForEachRead(node, [&](ValueId id) { is_read[id] = true; });
  }
  return is_read;
}

// Each tensor has one home: that of the first node to define it. A node on the other side gets a
// copy, which is sent home if the node has defined or changed it.
class TransferInserter {
 public:
  TransferInserter(Graph& graph, std::vector<Assignment> chosen)
      : graph_(graph),
        usage_(graph),
        chosen_(std::move(chosen)),
        is_arithmetic_(FindShapeArithmetic(graph)),
        is_read_on_device_(FindReadOnDevice(graph, chosen_)),
        has_home_(graph.values.size()) {}

  std::vector<Assignment> InsertAll() {
    for (const Value& value : graph_.values) {
      if (value.role == Value::Role::kState) value.tensor->on_device = true;
    }
    for (const ValueId id : graph_.inputs) {
      if (!graph_.tensor(id) || usage_.IsStable(id)) continue;
      graph_.values[id].tensor->on_device = is_read_on_device_[id];
      has_home_[id] = true;
    }
    std::vector<Node> nodes = std::move(graph_.nodes);
    graph_.nodes.clear();
    for (size_t index = 0; index < nodes.size(); ++index) {
      const Assignment assignment = Settle(nodes[index], index);
      Insert(std::move(nodes[index]), assignment);
    }
    return std::move(assignments_);
  }

 private:
  bool IsOnDevice(ValueId id) const { return graph_.tensor(id) && graph_.tensor(id)->on_device; }

  bool HasTwin(ValueId id) const {
    return graph_.tensor(id) && graph_.values[id].role == Value::Role::kInput &&
           id < std::ssize(has_home_) && usage_.IsStable(id);
  }

  // Where a node runs, now that its inputs have their homes.
  Assignment Settle(const Node& node, size_t index) const {
    const bool is_call = node.kind == Node::Kind::kCall;
    const auto is_tensor = [&](ValueId id) { return graph_.tensor(id) != nullptr; };
    if (ShapeReadsData(graph_, node)) return {.is_fallback = !is_arithmetic_[index]};
    if ((IsAlwaysView(node) || node.kind == Node::Kind::kMove) && !node.inputs.empty()) {
      const auto is_wanted = [&](ValueId id) { return is_read_on_device_[id]; };
      const ValueId source = node.inputs[0];
      const bool is_on_both_sides = HasTwin(source) || graph_.IsConstant(source);
      const bool prefers_device = is_call && is_on_both_sides && !is_arithmetic_[index] &&
                                  std::ranges::any_of(node.outputs, is_wanted);
      return {.on_device = prefers_device || IsOnDevice(source)};
    }
    bool reads_device = false;
    graph_.ForEachRead(node, [&](ValueId id) { reads_device |= IsOnDevice(id); });
    if (is_arithmetic_[index] && !reads_device) return {};
    if (chosen_[index].on_device) return chosen_[index];
    const bool computes_tensors =
        is_call && (node.op->mutated_inputs || std::ranges::any_of(node.outputs, is_tensor));
    return {.is_fallback = computes_tensors && !is_arithmetic_[index]};
  }

  void Insert(Node node, const Assignment& assignment) {
    instruction_ = node.instruction;
    const bool side = assignment.on_device;

    std::vector<Node> afterwards;
    fetched_for_node_.clear();
    for (size_t input = 0; input < node.inputs.size() && !ReadsOnlyShapes(node); ++input) {
      const ValueId original = node.inputs[input];
      node.inputs[input] = FetchArgument(original, side);
      if (!node.Mutates(input)) continue;
      graph_.ForEachLeaf(original, [&](ValueId id) {
        if (!graph_.tensor(id) || IsOnDevice(id) == side) return;
        afterwards.push_back(Call(side ? kDownloadBack : kUploadBack, {id, Fetch(id, side)}, {}));
      });
    }
    for (ValueId& id : node.outputs) {
      if (!graph_.tensor(id)) continue;
      if (!has_home_[id]) graph_.values[id].tensor->on_device = side;
      has_home_[id] = true;
      if (IsOnDevice(id) == side) continue;
      const ValueId copy = AddCopy(id, side);
      afterwards.push_back(Call(side ? kDownload : kUpload, {copy}, {id}));
      id = copy;
    }

    // A jump may skip an earlier transfer.
    if (node.kind == Node::Kind::kLabel || node.kind == Node::Kind::kJumpIfFalse) {
      fetched_for_block_.clear();
    }
    Append(std::move(node), assignment);
    for (Node& transfer : afterwards) {
      Append(std::move(transfer), {.on_device = side, .is_transfer = true});
    }
    fetched_for_node_.clear();
  }

  ValueId FetchArgument(ValueId id, bool side) {
    if (graph_.values[id].kind() != PTERUN_KIND_LIST) return Fetch(id, side);
    std::vector<ValueId> items = graph_.values[id].items;
    for (ValueId& item : items) item = Fetch(item, side);
    return items == graph_.values[id].items ? id : graph_.AddList(std::move(items));
  }

  // The value, or its copy on that side.
  ValueId Fetch(ValueId id, bool side) {
    if (!graph_.tensor(id) || IsOnDevice(id) == side) return id;
    if (HasTwin(id)) return TwinOf(id);
    const bool is_constant = graph_.IsConstant(id);
    auto& copies = is_constant           ? uploaded_constants_
                   : usage_.IsStable(id) ? fetched_for_block_
                                         : fetched_for_node_;
    if (const auto found = copies.find(id); found != copies.end()) return found->second;
    if (is_constant) {
      TensorValue constant = *graph_.tensor(id);
      constant.on_device = true;
      return copies[id] = graph_.AddTensor(Value::Role::kConstant, std::move(constant));
    }
    const ValueId copy = AddCopy(id, side);
    Append(Call(side ? kUpload : kDownload, {id}, {copy}),
           {.on_device = !side, .is_transfer = true});
    return copies[id] = copy;
  }

  ValueId TwinOf(ValueId input) {
    TensorValue& tensor = *graph_.values[input].tensor;
    if (tensor.twin < 0) {
      tensor.twin = graph_.AddTensor(
          Value::Role::kInput, {.dtype = tensor.dtype, .shape = tensor.shape, .on_device = true});
    }
    return tensor.twin;
  }

  ValueId AddCopy(ValueId id, bool side) {
    const TensorValue& tensor = *graph_.tensor(id);
    return graph_.AddTensor(Value::Role::kComputed,
                            {.dtype = tensor.dtype, .shape = tensor.shape, .on_device = side});
  }

  Node Call(const pterun_operator& op, std::vector<ValueId> inputs,
            std::vector<ValueId> outputs) const {
    return {Node::Kind::kCall, &op, std::move(inputs), std::move(outputs), -1, instruction_};
  }

  void Append(Node node, const Assignment& assignment) {
    graph_.nodes.push_back(std::move(node));
    assignments_.push_back(assignment);
  }

  Graph& graph_;
  const Usage usage_;
  const std::vector<Assignment> chosen_;
  const std::vector<bool> is_arithmetic_;
  const std::vector<bool> is_read_on_device_;
  std::vector<bool> has_home_;
  std::vector<Assignment> assignments_;
  int instruction_ = -1;
  // From a value to its copy, by how long the copy stays good.
  std::map<ValueId, ValueId> uploaded_constants_, fetched_for_block_, fetched_for_node_;
};

// So that the host keeps no copy of what only the device reads.
void DropUnreadConstants(Graph& graph) {
  const Usage usage(graph);
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (graph.tensor(id) && usage.reads(id) == 0) graph.values[id].tensor->storage.reset();
  }
}

}  // namespace

std::vector<Assignment> Place(Graph& graph, const Device& device) {
  std::vector<Assignment> assignments = FindKernels(graph, device);
  if (!device.has_own_memory()) return assignments;
  assignments = TransferInserter(graph, std::move(assignments)).InsertAll();
  DropUnreadConstants(graph);
  return assignments;
}

}  // namespace pterun
