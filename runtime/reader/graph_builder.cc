#include "runtime/reader/graph_builder.h"

#include <unordered_set>

#include "runtime/reader/container.h"
#include "runtime/registry/registry.h"
#include "runtime/support/value.h"

namespace pterun {
namespace {

using Role = Value::Role;

int64_t DeclaredBytes(const TensorValue& tensor) {
  return Product(tensor.shape->sizes) * ElementSize(tensor.dtype);
}

bool CanBeViewOf(const TensorValue& view, const TensorValue& source) {
  return source.shape && view.dtype == source.dtype && DeclaredBytes(view) == DeclaredBytes(source);
}

[[noreturn]] void RefuseUnwritten() {
  Malformed(
      "it reads a tensor that nothing writes. The exporter can lose a view inside map or scan; ",
      "if it has either, export with ExecutorchBackendConfig(remove_view_copy=False)");
}

}  // namespace

std::shared_ptr<Storage> GraphBuilder::Borrow(Program::Bytes bytes) {
  std::shared_ptr<Storage>& loan = loans_[{bytes.span.data(), bytes.span.size()}];
  if (!loan) loan = bytes.source->Lend(bytes.span);
  return loan;
}

void GraphBuilder::set_instruction(int index) {
  instruction_ = index;
  while (!loops_.empty() && loops_.back().last < index) loops_.pop_back();
}

void GraphBuilder::EnterLoop(ValueId first_value, int last) {
  loops_.push_back({first_value, instruction_, last});
}

void GraphBuilder::SetPlace(ValueId id, Place place, BufferFacts facts) {
  // An empty tensor may share its place with any other.
  if (DeclaredBytes(*graph_.tensor(id)) == 0) return;
  Site& site = sites_.try_emplace(place, id, std::move(facts)).first->second;
  if (graph_.values[id].role == Role::kConstant) site.last_written = id;
  site_of_[id] = &site;
}

void GraphBuilder::CheckStates() const {
  for (size_t state = 0; state < graph_.states.size(); ++state) {
    const State& buffer = graph_.states[state];
    if (!mutated_states_.contains(int(state)) && !buffer.initial && buffer.shared_as.empty())
      RefuseUnwritten();
  }
}

void GraphBuilder::AddInput(ValueId id) {
  Value& value = At(id);
  if (value.kind() == PTERUN_KIND_LIST) {
    Throw(PTERUN_ERROR_UNSUPPORTED, "input ", graph_.inputs.size(), " is a list");
  }
  if (value.tensor && value.role != Role::kComputed) Malformed("value ", id, " cannot be an input");
  if (value.tensor) Define(id);
  if (value.tensor || IsNumber(value.kind())) value.role = Role::kInput;
  graph_.inputs.push_back(id);
}

void GraphBuilder::AddOutput(ValueId id) {
  if (At(id).kind() == PTERUN_KIND_LIST) {
    Throw(PTERUN_ERROR_UNSUPPORTED, "output ", graph_.outputs.size(), " is a list");
  }
  const ValueId value = Read(id);
  const TensorValue* declared = graph_.tensor(id);
  graph_.outputs.push_back({value, declared ? declared->shape->order : Dims()});
}

void GraphBuilder::AddCall(std::string_view name, std::span<const ValueId> inputs,
                           std::span<const ValueId> outputs) {
  const pterun_operator* op = &RequireOperator(name);
  if (inputs.size() != op->input_count) {
    Malformed(name, " takes ", op->input_count, " arguments, but is given ", inputs.size());
  }
  Node node{.kind = Node::Kind::kCall, .op = op, .outputs = {outputs.begin(), outputs.end()}};
  for (const ValueId input : inputs) {
    const ValueId id = Read(input);
    if (node.Mutates(node.inputs.size())) {
      graph_.ForEachLeaf(id, [&](ValueId leaf) {
        const TensorValue* tensor = graph_.tensor(leaf);
        if (tensor && tensor->storage && DeclaredBytes(*tensor) > 0)
          Malformed(name, " writes to a constant");
        if (tensor && tensor->state >= 0) mutated_states_.insert(tensor->state);
      });
    }
    node.inputs.push_back(id);
  }
  if (op->mutated_inputs) ++epoch_;
  Append(std::move(node));
}

void GraphBuilder::AddMove(ValueId from, ValueId to) {
  from = Read(from);
  const pterun_kind from_kind = At(from).kind();
  const pterun_kind to_kind = At(to).kind();
  if (from == to || (from_kind == PTERUN_KIND_NONE && to_kind == PTERUN_KIND_NONE)) return;
  if (!(IsNumber(from_kind) && IsNumber(to_kind)) && !(At(from).tensor && At(to).tensor)) {
    Malformed("it moves ", KindName(from_kind), " to ", KindName(to_kind));
  }
  Append({.kind = Node::Kind::kMove, .inputs = {from}, .outputs = {to}});
}

void GraphBuilder::AddLabel(int label) {
  ++epoch_;
  Append({.kind = Node::Kind::kLabel, .label = label});
}

void GraphBuilder::AddJumpIfFalse(ValueId condition, int label) {
  Append({.kind = Node::Kind::kJumpIfFalse, .inputs = {Read(condition)}, .label = label});
  ++epoch_;
}

bool GraphBuilder::IsFirstCopy(ValueId from, ValueId to) {
  const TensorValue *source = At(from).tensor.get(), *target = At(to).tensor.get();
  const Site* site = SiteOf(to);
  return source && target && source->shape && source->dtype == target->dtype &&
         source->shape->sizes == target->shape->sizes && At(to).role == Role::kComputed &&
         !IsWritten(to) && !renamed_.contains(to) &&
         (!site || (site->facts.shared_as.empty() && At(site->first_listed).role != Role::kState));
}

void GraphBuilder::Rename(ValueId id, ValueId target) {
  if (!At(id).tensor || !At(target).tensor) Malformed("an in-place call returns no tensor");
  if (id != target) renamed_[id] = target;
  if (Site* site = SiteOf(id)) {
    site->last_written = target;
    site->written_at = instruction_;
  }
}

void GraphBuilder::Append(Node node) {
  // A shape rule writes its outputs' shapes while it still reads its inputs'.
  std::unordered_set<ValueId> tensors;
  graph_.ForEachRead(node, [&](ValueId id) { tensors.insert(id); });
  for (const ValueId id : node.outputs) {
    if (At(id).tensor && !tensors.insert(id).second) {
      Throw(PTERUN_ERROR_UNSUPPORTED, "value ", id,
            " is an output and another argument of one call");
    }
    Define(id);
  }
  node.instruction = instruction_;
  graph_.nodes.push_back(std::move(node));
}

void GraphBuilder::Define(ValueId id) {
  Value& value = At(id);
  if (IsNumber(value.kind()) && value.role != Role::kInput) value.role = Role::kComputed;
  if (value.kind() == PTERUN_KIND_NONE) return;
  if (value.role != Role::kComputed) Malformed("value ", id, " cannot be written");
  written_.resize(graph_.values.size());
  written_[id] = true;
  renamed_.erase(id);
  if (Site* site = SiteOf(id)) {
    // A buffer has its place to itself, so what was read there was not one.
    if (graph_.values[site->first_listed].role == Role::kState) RefuseUnwritten();
    site->last_written = id;
    site->written_at = instruction_;
  }
}

GraphBuilder::Site* GraphBuilder::SiteOf(ValueId id) const {
  const auto found = site_of_.find(id);
  return found == site_of_.end() ? nullptr : found->second;
}

bool GraphBuilder::IsWritten(ValueId id) const { return id < std::ssize(written_) && written_[id]; }

ValueId GraphBuilder::Read(ValueId id) {
  if (At(id).kind() == PTERUN_KIND_LIST) {
    std::vector<ValueId> items = At(id).items;
    for (ValueId& item : items) {
      if (At(item).kind() == PTERUN_KIND_LIST) Malformed("a list holds a list");
      item = Read(item);
    }
    return items == At(id).items ? id : graph_.AddList(std::move(items));
  }
  if (const auto renamed = renamed_.find(id); renamed != renamed_.end()) return renamed->second;
  const Value& value = At(id);
  return value.tensor && value.role == Role::kComputed && !IsWritten(id) ? ReadUnwritten(id) : id;
}

ValueId GraphBuilder::ReadUnwritten(ValueId id) {
  TensorValue& tensor = *graph_.values[id].tensor;
  if (tensor.shape && DeclaredBytes(tensor) == 0) {
    tensor.storage = std::make_shared<Storage>(Buffer(0));
    tensor.strides = DenseStrides(tensor.shape->sizes);
    graph_.values[id].role = Role::kConstant;
    return id;
  }
  Site* const site = SiteOf(id);
  if (!site || IsLostView(id, *site)) RefuseUnwritten();
  if (site->last_written < 0) {
    // The exporter lists a buffer ahead of its views.
    const int64_t bytes = DeclaredBytes(*graph_.tensor(site->first_listed));
    graph_.states.push_back({bytes, site->facts.initial, site->facts.shared_as});
    MakeState(site->last_written = site->first_listed, int(graph_.states.size()) - 1);
    if (id == site->first_listed) return id;
  }
  const TensorValue& source = *graph_.tensor(site->last_written);
  if (!CanBeViewOf(tensor, source)) RefuseUnwritten();
  // A view takes its elements in row-major order, so only then can it be the buffer's own memory.
  if (source.state < 0 || !source.shape->IsRowMajor() || !tensor.shape->IsRowMajor()) {
    return ViewOf(site->last_written, id);
  }
  MakeState(id, source.state);
  return id;
}

// The exporter plans a place for each argument of a loop's body, but then hands the body the outer
// tensor itself. A view of the argument is left at that place, which holds nothing, or what an
// earlier loop or branch wrote there. Any other view in the body is of something that it wrote.
bool GraphBuilder::IsLostView(ValueId id, const Site& site) const {
  const auto past = std::ranges::partition_point(
      loops_, [&](const Loop& loop) { return loop.first_value <= id; });
  return past != loops_.begin() && site.written_at < std::prev(past)->first;
}

void GraphBuilder::MakeState(ValueId id, int state) {
  graph_.values[id].role = Role::kState;
  graph_.values[id].tensor->state = state;
}

ValueId GraphBuilder::ViewOf(ValueId source, ValueId id) {
  const auto cached = views_.find(id);
  if (cached != views_.end() && cached->second.source == source && cached->second.epoch == epoch_) {
    return cached->second.view;
  }
  const TensorValue& declared = *graph_.tensor(id);
  const ValueId view = graph_.AddTensor(Role::kComputed, {declared.dtype, declared.shape});
  const ValueId inputs[] = {source, graph_.AddInts(declared.shape->sizes)};
  AddCall(OperatorName("executorch_prim::et_view.default").name, inputs, {&view, 1});
  views_[id] = {source, epoch_, view};
  return view;
}

}  // namespace pterun
