#include "runtime/reader/method_info.h"

#include <map>

namespace pterun {

pterun_kind KindOf(const pte::EValue& value) {
  if (!value.val() && value.val_type() != pte::KernelTypes::Null) Malformed("a value is missing");
  switch (value.val_type()) {
    case pte::KernelTypes::Null: return PTERUN_KIND_NONE;
    case pte::KernelTypes::Int: return PTERUN_KIND_INT;
    case pte::KernelTypes::Bool: return PTERUN_KIND_BOOL;
    case pte::KernelTypes::Double: return PTERUN_KIND_DOUBLE;
    case pte::KernelTypes::Tensor: return PTERUN_KIND_TENSOR;
    case pte::KernelTypes::String: return PTERUN_KIND_STRING;
    case pte::KernelTypes::IntList:
    case pte::KernelTypes::DoubleList:
    case pte::KernelTypes::BoolList:
    case pte::KernelTypes::TensorList:
    case pte::KernelTypes::OptionalTensorList: return PTERUN_KIND_LIST;
    default: Malformed("a value is of unknown kind ", int(value.val_type()));
  }
}

pterun_value LiteralOf(const pte::EValue& value) {
  pterun_value literal{KindOf(value), {}};
  if (const auto* number = value.val_as_Int()) literal.as.integer = number->int_val();
  if (const auto* number = value.val_as_Double()) literal.as.real = number->double_val();
  if (const auto* number = value.val_as_Bool()) literal.as.boolean = number->bool_val();
  if (const auto* text = value.val_as_String()) literal.as.string = View(text->string_val()).data();
  return literal;
}

std::string NameOf(const pte::Operator& op) {
  const std::string_view overload = View(op.overload());
  return Text(View(op.name()), overload.empty() ? "" : ".", overload);
}

pterun_value_info DescribeTensor(const pte::Tensor& tensor) {
  const DeclaredShape shape = ReadShape(tensor.sizes(), tensor.dim_order());
  pterun_value_info info{};
  info.kind = PTERUN_KIND_TENSOR;
  info.dtype = DType(tensor.scalar_type());
  info.rank = shape.sizes.size();
  info.is_dynamic = tensor.shape_dynamism() != pte::TensorShapeDynamism::STATIC;
  info.is_memory_planned = tensor.allocation_info() || tensor.data_buffer_idx() > 0;
  std::ranges::copy(shape.sizes, info.sizes);
  std::ranges::copy(shape.order, info.dim_order);
  return info;
}

MethodInfo::MethodInfo(const pte::ExecutionPlan& plan, size_t& references, size_t& spec_budget)
    : references_(&references),
      inputs_(Describe(plan, plan.inputs())),
      outputs_(Describe(plan, plan.outputs())) {
  CountCalls(plan);
  Spend(Count(plan.values()));
  for (const pte::EValue* value : Items(plan.values())) {
    const pte::Tensor* tensor = value->val_as_Tensor();
    const pte::ExtraTensorInfo* extra = tensor ? tensor->extra_tensor_info() : nullptr;
    if (extra && extra->fully_qualified_name()) attributes_.push_back(Describe(*value));
  }
  info_ = {.name = Keep(View(plan.name())),
           .inputs = inputs_.data(),
           .input_count = inputs_.size(),
           .outputs = outputs_.data(),
           .output_count = outputs_.size(),
           .operators = operators_.data(),
           .operator_count = operators_.size(),
           .backends = backends_.data(),
           .backend_count = backends_.size(),
           .attributes = attributes_.data(),
           .attribute_count = attributes_.size()};
  const pte::ContainerMetadata* specs = plan.container_meta_type();
  using flatbuffers::GetStringView;
  signature_ = std::make_shared<CallSignature>(
      info_, specs ? GetStringView(specs->encoded_inp_str()) : "",
      specs ? GetStringView(specs->encoded_out_str()) : "", spec_budget);
}

// Many tables can point at one long vector, which would make a small file take much time.
void MethodInfo::Spend(size_t count) {
  if (count > *references_) Malformed("its methods overlap");
  *references_ -= count;
}

const char* MethodInfo::Keep(std::string_view text) {
  Spend(text.size());
  return strings_.emplace_back(text).c_str();
}

std::vector<pterun_value_info> MethodInfo::Describe(const pte::ExecutionPlan& plan,
                                                    const flatbuffers::Vector<int32_t>* indices) {
  Spend(Count(indices));
  std::vector<pterun_value_info> infos;
  for (const int32_t index : Items(indices)) {
    infos.push_back(Describe(*Item(plan.values(), index, "value")));
  }
  return infos;
}

pterun_value_info MethodInfo::Describe(const pte::EValue& value) {
  pterun_value_info info{};
  info.kind = KindOf(value);
  if (const pte::Tensor* tensor = value.val_as_Tensor()) return DescribeTensor(*tensor);
  if (info.kind != PTERUN_KIND_LIST) info.example = LiteralOf(value);
  if (info.kind == PTERUN_KIND_STRING) info.example.as.string = Keep(info.example.as.string);
  return info;
}

void MethodInfo::CountCalls(const pte::ExecutionPlan& plan) {
  std::map<std::string, size_t> operators, backends;
  std::vector<size_t*> by_operator, by_delegate;
  for (const pte::Operator* op : Items(plan.operators())) {
    Spend(1 + Count(op->name()) + Count(op->overload()));
    by_operator.push_back(&operators[NameOf(*op)]);
  }
  for (const pte::BackendDelegate* delegate : Items(plan.delegates())) {
    Spend(1 + Count(delegate->id()));
    by_delegate.push_back(&backends[std::string(View(delegate->id()))]);
  }
  // An index that is out of range is an error when the method is loaded.
  const auto count = [](const std::vector<size_t*>& counters, size_t index) {
    if (index < counters.size()) ++*counters[index];
  };
  for (const pte::Chain* chain : Items(plan.chains())) {
    Spend(1 + Count(chain->instructions()));
    for (const pte::Instruction* instruction : Items(chain->instructions())) {
      if (const auto* call = instruction->instr_args_as_KernelCall()) {
        count(by_operator, call->op_index());
      } else if (const auto* call = instruction->instr_args_as_DelegateCall()) {
        count(by_delegate, call->delegate_index());
      }
    }
  }
  for (const auto& [name, calls] : operators) {
    operators_.push_back({strings_.emplace_back(name).c_str(), calls});
  }
  for (const auto& [name, calls] : backends) {
    backends_.push_back({strings_.emplace_back(name).c_str(), calls});
  }
}

}  // namespace pterun
