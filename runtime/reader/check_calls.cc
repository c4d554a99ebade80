#include "runtime/reader/check_calls.h"

#include "runtime/compatibility/age.h"
#include "runtime/registry/registry.h"

namespace pterun {
namespace {

// A call's arguments are its inputs, any out-arguments, and what it returns: its one out-argument
// again, or a list of all its out tensors. Those were passed one by one, or as another list.
size_t CountInputs(const pte::ExecutionPlan& plan, const flatbuffers::Vector<int32_t>& arguments) {
  const size_t before = arguments.size() - 1;
  if (before == 0) return 0;
  const int32_t last = arguments[before - 1];
  const pte::EValue& returned = *Item(plan.values(), arguments[before], "value");
  if (returned.val_as_Tensor()) return before - (last == arguments[before]);
  const pte::TensorList* list = returned.val_as_TensorList();
  if (!list) return before;
  const size_t outs = Count(list->items());
  const auto ends_alike = [&](int32_t id) { return id == list->items()->Get(outs - 1); };
  if (const pte::TensorList* passed = Item(plan.values(), last, "value")->val_as_TensorList()) {
    return before - (Count(passed->items()) == outs &&
                     (outs == 0 || ends_alike(passed->items()->Get(outs - 1))));
  }
  return outs > 0 && outs <= before && ends_alike(last) ? before - outs : before;
}

void CheckCall(const pte::ExecutionPlan& plan, const pte::KernelCall& call,
               const pterun_operator& op) {
  if (Count(call.args()) == 0) Malformed("a call of ", op.name, " has no arguments");
  const size_t given = CountInputs(plan, *call.args());
  // An in-place call may return its last input, which then looks like an out-argument.
  const bool returns_last_input =
      op.input_count == given + 1 && given < 64 && op.mutated_inputs == uint64_t{1} << given;
  if (given == op.input_count || (returns_last_input && call.args()->size() == given + 2)) return;
  const std::string problem = Text("it calls ", op.name, " with ", given,
                                   " arguments, but the kernel here takes ", op.input_count);
  if (given < op.input_count) TooOld(problem);
  TooNew(problem);
}

}  // namespace

void CheckCalls(const pte::ExecutionPlan& plan) {
  std::vector<const pterun_operator*> operators;
  for (const pte::Operator* op : Items(plan.operators())) {
    operators.push_back(OperatorRegistry().Find(NameOf(*op)));
  }
  for (const pte::Chain* chain : Items(plan.chains())) {
    for (const pte::Instruction* instruction : Items(chain->instructions())) {
      const pte::KernelCall* call = instruction->instr_args_as_KernelCall();
      if (!call) continue;
      Item(plan.operators(), call->op_index(), "operator");
      if (const pterun_operator* op = operators[call->op_index()]) CheckCall(plan, *call, *op);
    }
  }
}

}  // namespace pterun
