#include "runtime/executor/step.h"

#include "runtime/device/host_copy.h"
#include "runtime/graph/limits.h"

namespace pterun {
namespace {

// The reader has checked that a move is between two tensors or two numbers.
pterun_error* InferMove(pterun_call* call) {
  if (call->inputs[0]->kind != PTERUN_KIND_TENSOR) return nullptr;
  const Tensor& from = *call->inputs[0]->as.tensor;
  return pterun_call_set_output(call, 0, from.rank, from.sizes, nullptr);
}

pterun_error* RunMove(pterun_call* call) {
  if (call->inputs[0]->kind == PTERUN_KIND_TENSOR) {
    return Guard(
        [&] { Step::Of(call).Copy(*call->outputs[0]->as.tensor, *call->inputs[0]->as.tensor); });
  }
  *call->outputs[0] = *call->inputs[0];
  return nullptr;
}

constexpr pterun_operator kMove = {"move", 1, 0, 0, InferMove, RunMove, nullptr};

void CheckAgainstDeclaration(DimSpan sizes, const DeclaredShape& declared) {
  if (!declared.is_dynamic) {
    if (Dims(sizes) == declared.sizes) return;
    Throw(PTERUN_ERROR_EXECUTION, "the result has shape ", sizes, ", but the program declares ",
          declared.sizes);
  }
  if (std::ssize(sizes) != declared.sizes.size() || Product(sizes) > Product(declared.sizes)) {
    Throw(PTERUN_ERROR_EXECUTION, "the result has shape ", sizes, ", but is bounded at ",
          declared.sizes);
  }
}

}  // namespace

bool ShapeReadsData(const Graph& graph, const Node& node) {
  if (node.kind != Node::Kind::kCall) return false;
  if (node.op->flags & PTERUN_OPERATOR_SHAPE_READS_DATA) return true;
  const auto is_mask = [&](ValueId id) {
    const TensorValue* tensor = graph.tensor(id);
    return tensor && (tensor->dtype == PTERUN_BOOL || tensor->dtype == PTERUN_UINT8);
  };
  const auto lists_a_mask = [&](ValueId id) {
    return std::ranges::any_of(graph.values[id].items, is_mask);
  };
  return (node.op->flags & PTERUN_OPERATOR_SHAPE_READS_MASKS) &&
         std::ranges::any_of(node.inputs, lists_a_mask);
}

Step::Step(const Graph& graph, const Usage& usage, const Node& node, Frame& frame,
           const Assignment& assignment, const StepContext* context)
    : pterun_call{},
      op_(node.kind == Node::Kind::kMove ? kMove : *node.op),
      assignment_(assignment),
      context_(context) {
  for (const ValueId id : node.inputs) inputs_.push_back(&frame[id]);
  const bool can_lend = (op_.flags & PTERUN_OPERATOR_MAY_VIEW) && !node.inputs.empty() &&
                        graph.tensor(node.inputs[0]) &&
                        (node.input_is_final || usage.IsStable(node.inputs[0]));
  for (const ValueId id : node.outputs) {
    if (outputs_.size() < 64 && usage.reads(id) == 0 && usage.IsStable(id)) {
      unused_outputs |= uint64_t{1} << outputs_.size();
    }
    outputs_.push_back(&frame[id]);
    const TensorValue* tensor = graph.tensor(id);
    results_.push_back({.declared = tensor && tensor->shape ? &*tensor->shape : nullptr,
                        .may_share = can_lend && tensor && usage.IsStable(id)});
  }
  inputs = inputs_.data();
  input_count = inputs_.size();
  outputs = outputs_.data();
  output_count = outputs_.size();
  if (context) stream = context->stream->handle();
}

void Step::Copy(const Tensor& to, const Tensor& from) const {
  if (assignment_.on_device) return context_->stream->Copy(to, from);
  CopyTensor(to, from);
}

void Step::Infer() {
  Unstage();
  reserved_bytes_ = 0;
  for (Result& result : results_) result.is_described = false;
  const pterun_kernel& kernel = assignment_.kernel;
  user_data = kernel.infer ? kernel.user_data : op_.user_data;
  if (const auto infer = kernel.infer ? kernel.infer : op_.infer) Check(infer(this));

  needs_kernel_ = results_.empty();
  for (size_t i = 0; i < results_.size(); ++i) {
    if (outputs_[i]->kind == PTERUN_KIND_TENSOR && !results_[i].is_described) {
      Throw(PTERUN_ERROR_EXECUTION, "output ", i, " is a tensor that the operator does not give");
    }
    needs_kernel_ |= !results_[i].is_view;
  }
  is_only_views_ = !needs_kernel_ && std::ranges::none_of(results_, &Result::needs_memory);
  if (needs_kernel_ && !op_.run && !results_.empty()) {
    Throw(PTERUN_ERROR_EXECUTION, "the operator gives only views, but has other outputs here");
  }
  for (Staged& staged : staged_) {
    staged.value = {PTERUN_KIND_TENSOR, {.tensor = &staged.tensor}};
    inputs_[staged.input] = &staged.value;
  }
}

void Step::Run(std::byte* scratch_memory) {
  for (Staged& staged : staged_) {
    staged.tensor.data = scratch_memory + staged.scratch_offset;
    Copy(staged.tensor, *staged.original->as.tensor);
  }
  for (size_t i = 0; i < results_.size(); ++i) {
    const Result& result = results_[i];
    if (!result.is_view) continue;
    Tensor& output = *outputs_[i]->as.tensor;
    void* first = ElementAt(*inputs_[0]->as.tensor, result.view_offset);
    if (result.needs_memory) {
      Copy(output, StridedTensor(first, output.dtype, Sizes(output), result.view_strides));
    } else {
      output.data = first;
    }
  }
  scratch = scratch_memory + staging_bytes_;
  const pterun_kernel& kernel = assignment_.kernel;
  user_data = kernel.run ? kernel.user_data : op_.user_data;
  if (const auto run = kernel.run ? kernel.run : op_.run; run && needs_kernel_) Check(run(this));
}

void Step::Unstage() {
  for (const Staged& staged : staged_) inputs_[staged.input] = staged.original;
  staged_.clear();
  staging_bytes_ = 0;
}

Tensor& Step::Describe(size_t output, DimSpan sizes) {
  if (output >= outputs_.size() || outputs_[output]->kind != PTERUN_KIND_TENSOR) {
    Throw(PTERUN_ERROR_EXECUTION, "the program gives no tensor for output ", output);
  }
  // A view takes no memory, but one that repeats its elements could ask for endless work.
  CheckLimit(PTERUN_LIMIT_MEMORY,
             CheckedProduct(sizes) * ElementSize(outputs_[output]->as.tensor->dtype),
             "the result has");
  Result& result = results_[output];
  // An operator may leave empty what nothing reads.
  const bool is_left_out = Product(sizes) == 0 && !pterun_call_output_is_used(this, output);
  if (result.declared && !is_left_out) CheckAgainstDeclaration(sizes, *result.declared);
  result.is_described = true;
  return *outputs_[output]->as.tensor;
}

void Step::SetOutput(size_t output, DimSpan sizes, DimSpan order) {
  if (!IsPermutation(order)) Throw(PTERUN_ERROR_EXECUTION, order, " is not an order of axes");
  Tensor& tensor = Describe(output, sizes);
  tensor = DenseTensor(tensor.data, tensor.dtype, sizes, order);
  results_[output].is_view = false;
  results_[output].needs_memory = true;
}

void Step::SetView(size_t output, DimSpan sizes, DimSpan strides, int64_t offset) {
  Tensor& tensor = Describe(output, sizes);
  if (inputs_.empty() || inputs_[0]->kind != PTERUN_KIND_TENSOR ||
      inputs_[0]->as.tensor->dtype != tensor.dtype) {
    Throw(PTERUN_ERROR_EXECUTION, "a view needs input 0 to be a ", DTypeName(tensor.dtype),
          " tensor, like its output");
  }
  const Tensor view = StridedTensor(nullptr, tensor.dtype, sizes, strides);
  const int64_t available = Extent(*inputs_[0]->as.tensor);
  if (Numel(view) == 0) offset = 0;
  bool fits = offset >= 0 && offset <= available;
  for (size_t axis = 0; axis < sizes.size() && Numel(view) > 0; ++axis) {
    fits &=
        sizes[axis] == 1 || (strides[axis] >= 0 && strides[axis] <= available / (sizes[axis] - 1));
  }
  if (!fits || offset + Extent(view) > available) {
    Throw(PTERUN_ERROR_EXECUTION, "a view of shape ", sizes, " with strides ", strides,
          " and offset ", offset, " does not lie within its input");
  }
  Result& result = results_[output];
  result.is_view = true;
  result.needs_memory = !result.may_share;
  result.view_offset = offset;
  result.view_strides = strides;
  tensor = result.may_share ? view : DenseTensor(tensor.data, tensor.dtype, sizes);
}

void Step::RequireLayout(size_t input, const int64_t* order) {
  if (input >= inputs_.size() || inputs_[input]->kind != PTERUN_KIND_TENSOR) {
    Throw(PTERUN_ERROR_EXECUTION, "argument ", input, " is not a tensor");
  }
  const bool is_mutated = input < 64 && (op_.mutated_inputs >> input & 1);
  if (is_mutated || (input == 0 && (op_.flags & PTERUN_OPERATOR_MAY_VIEW))) {
    Throw(PTERUN_ERROR_EXECUTION, "an input that is mutated or viewed cannot be given a layout");
  }
  const Tensor& tensor = *inputs_[input]->as.tensor;
  const DimSpan axes(order, order ? tensor.rank : 0);
  if (!IsPermutation(axes)) Throw(PTERUN_ERROR_EXECUTION, axes, " is not an order of axes");
  if (IsDense(tensor, axes)) return;
  staged_.push_back({input, inputs_[input], staging_bytes_,
                     DenseTensor(nullptr, tensor.dtype, Sizes(tensor), axes)});
  staging_bytes_ += RoundUp(Bytes(tensor), kAlignment);
}

void Step::ReserveScratch(size_t bytes) {
  // Anything past the limit is refused when the scratch memory is allocated.
  reserved_bytes_ = int64_t(std::min<size_t>(bytes, kMaxBytes + 1));
}

}  // namespace pterun
