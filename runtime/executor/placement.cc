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

// Each tensor has one home: that of the first node to define it. A node on the other side gets a
// copy, which is sent home if the node has defined or changed it.
class TransferInserter {
 public:
  explicit TransferInserter(Graph& graph)
      : graph_(graph), usage_(graph), has_home_(graph.values.size()) {}

  std::vector<Assignment> InsertAll(const std::vector<Assignment>& chosen) {
    for (const Value& value : graph_.values) {
      if (value.role == Value::Role::kState) value.tensor->on_device = true;
    }
    std::vector<Node> nodes = std::move(graph_.nodes);
    graph_.nodes.clear();
    for (size_t index = 0; index < nodes.size(); ++index) {
      Insert(std::move(nodes[index]), chosen[index]);
    }
    for (Graph::Output& output : graph_.outputs) output.value = Fetch(output.value, false);
    return std::move(assignments_);
  }

 private:
  bool IsOnDevice(ValueId id) const { return graph_.tensor(id) && graph_.tensor(id)->on_device; }

  void Insert(Node node, Assignment assignment) {
    instruction_ = node.instruction;
    const bool is_view = node.kind == Node::Kind::kCall && !node.op->run;
    if ((is_view || node.kind == Node::Kind::kMove) && !node.inputs.empty()) {
      assignment.on_device = IsOnDevice(node.inputs[0]);
    }
    if (ShapeReadsData(graph_, node)) assignment.on_device = false;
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
    for (Node& transfer : afterwards) Append(std::move(transfer), {.on_device = side});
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
    Append(Call(side ? kUpload : kDownload, {id}, {copy}), {.on_device = !side});
    return copies[id] = copy;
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
  assignments = TransferInserter(graph).InsertAll(assignments);
  DropUnreadConstants(graph);
  return assignments;
}

}  // namespace pterun
