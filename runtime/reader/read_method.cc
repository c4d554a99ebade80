#include "runtime/reader/read_method.h"

#include <bit>
#include <map>
#include <set>

#include "runtime/graph/limits.h"
#include "runtime/graph/usage.h"
#include "runtime/reader/check_calls.h"
#include "runtime/reader/read_values.h"
#include "runtime/reader/resolve_strides.h"
#include "runtime/registry/availability.h"
#include "runtime/registry/registry.h"

namespace pterun {
namespace {

class InstructionReader {
 public:
  InstructionReader(const Program& program, const pte::ExecutionPlan& plan, GraphBuilder& builder)
      : program_(program), plan_(plan), builder_(builder) {}

  void ReadChain(const pte::Chain& chain) {
    const int count = int(Count(chain.instructions()));
    std::set<int> targets;
    std::map<int, int> loop_ends;  // By the loop's first instruction.
    for (int index = 0; const pte::Instruction* instruction : Items(chain.instructions())) {
      if (const pte::JumpFalseCall* jump = instruction->instr_args_as_JumpFalseCall()) {
        const int target = jump->destination_instruction();
        if (target < 0 || target > count)
          Malformed("it jumps to instruction ", target, " of ", count);
        targets.insert(target);
        if (target <= index) loop_ends[target] = index;
      }
      ++index;
    }
    for (int index = 0; index <= count; ++index) {
      builder_.set_instruction(first_ + index);
      if (targets.contains(index)) builder_.AddLabel(first_ + index);
      if (index == count) break;
      if (const auto loop = loop_ends.find(index); loop != loop_ends.end())
        EnterLoop(*chain.instructions()->Get(index), first_ + loop->second);
      WithContext([&] { return Text("instruction ", first_ + index); },
                  [&] { Read(*chain.instructions()->Get(index)); });
    }
    first_ += count + 1;
  }

  // An index into the file's values. The graph has more, which the file must not reach.
  ValueId Id(int32_t index) const {
    Item(plan_.values(), index, "value");
    return index;
  }

  const std::set<int>& delegate_instructions() const { return delegate_instructions_; }

 private:
  // A map or a scan begins each turn by selecting a row, which is the first tensor of its body.
  void EnterLoop(const pte::Instruction& first, int last) {
    const pte::KernelCall* call = first.instr_args_as_KernelCall();
    if (!call || Count(call->args()) == 0) return;
    const std::string name = NameOf(*Item(plan_.operators(), call->op_index(), "operator"));
    if (name != OperatorName("aten::select_copy.int_out").name) return;
    builder_.EnterLoop(call->args()->Get(call->args()->size() - 1), last);
  }

  void Read(const pte::Instruction& instruction) {
    if (const auto* call = instruction.instr_args_as_KernelCall()) {
      ReadCall(NameOf(*Item(plan_.operators(), call->op_index(), "operator")), Ids(call->args()));
    } else if (const auto* call = instruction.instr_args_as_DelegateCall()) {
      delegate_instructions_.insert(builder_.instruction());
      ReadDelegate(*Item(plan_.delegates(), call->delegate_index(), "delegate"), Ids(call->args()));
    } else if (const auto* move = instruction.instr_args_as_MoveCall()) {
      builder_.AddMove(Id(move->move_from()), Id(move->move_to()));
    } else if (const auto* jump = instruction.instr_args_as_JumpFalseCall()) {
      builder_.AddJumpIfFalse(Id(jump->cond_value_index()),
                              first_ + jump->destination_instruction());
    } else if (!instruction.instr_args_as_FreeCall()) {
      Malformed("it is of unknown kind ", int(instruction.instr_args_type()));
    }
  }

  // The arguments are the inputs, then any out-arguments, then the returned value.
  void ReadCall(const std::string& name, std::span<const ValueId> arguments) {
    const pterun_operator& op = *OperatorRegistry().Find(name);
    if (arguments.size() <= op.input_count) {
      Malformed(name, " needs over ", op.input_count, " arguments, but has ", arguments.size());
    }
    const auto is = [&](const OperatorName& other) { return other.Is(op.name, op.input_count); };
    if (is("executorch_prim::et_copy_index.tensor")) return ReadStackRow(name, arguments);
    const auto inputs = arguments.first(op.input_count);
    const ValueId returned = arguments.back();
    if (is("aten::copy_") && builder_.IsFirstCopy(inputs[1], inputs[0])) {
      builder_.AddMove(inputs[1], inputs[0]);
      return builder_.Rename(returned, inputs[0]);
    }
    if (op.mutated_inputs && arguments.size() == op.input_count + 1) {
      builder_.AddCall(name, inputs, {});
      const auto& read = builder_.graph().nodes.back().inputs;
      return builder_.Rename(returned, read.at(std::countr_zero(op.mutated_inputs)));
    }
    const Value& value = builder_.At(returned);
    builder_.AddCall(name, inputs,
                     value.kind() == PTERUN_KIND_LIST ? value.items : std::vector{returned});
  }

  // A loop stacks its results with this call, whose output comes first and grows by a row a turn.
  void ReadStackRow(const std::string& name, std::span<const ValueId> arguments) {
    builder_.AddCall(name, arguments.subspan(1), arguments.first(1));
    if (auto& stack = builder_.At(arguments[0]).tensor) stack->shape->is_dynamic = true;
  }

  void ReadDelegate(const pte::BackendDelegate& stored, std::span<const ValueId> arguments) {
    const pterun_backend& backend = *BackendRegistry().Find(View(stored.id()));
    std::vector<pterun_compile_spec> specs;
    for (const pte::CompileSpec* spec : Items(stored.compile_specs())) {
      specs.push_back({View(spec->key()).data(), View(spec->value()).data(), Count(spec->value())});
    }
    const ByteSpan blob = program_.DelegateBlob(stored);
    const pterun_delegate delegate{blob.data(),  blob.size(),      specs.data(),
                                   specs.size(), arguments.data(), arguments.size()};
    WithContext([&] { return backend.name; },
                [&] { Check(backend.translate(&delegate, &builder_, backend.user_data)); });
    // Many instructions can call one large delegate, which would make a small file take much
    // memory.
    CheckLimit(PTERUN_LIMIT_VALUES, std::ssize(builder_.graph().values), "its delegates make");
  }

  std::vector<ValueId> Ids(const flatbuffers::Vector<int32_t>* indices) {
    std::vector<ValueId> ids;
    for (const int32_t index : Items(indices)) {
      ids.push_back(Id(index));
      references_ += 1 + builder_.At(index).items.size();
      if (references_ > program_.max_references()) Malformed("its instructions overlap");
    }
    return ids;
  }

  const Program& program_;
  const pte::ExecutionPlan& plan_;
  GraphBuilder& builder_;
  int first_ = 0;  // Numbers instructions, and so labels, across chains.
  size_t references_ = 0;
  std::set<int> delegate_instructions_;
};

// The exporter bakes a number that it could not trace into the program, and still lists the input.
// As a constant, that input accepts only the number that was baked in.
void FixUnreadNumbers(Graph& graph) {
  const Usage usage(graph);
  for (const ValueId id : graph.inputs) {
    if (!graph.tensor(id) && usage.reads(id) == 0) graph.values[id].role = Value::Role::kConstant;
  }
}

}  // namespace

Graph ReadMethod(const Program& program, std::string_view name) {
  const pte::ExecutionPlan& plan = program.Plan(name);
  CheckAvailable(program.methods()[program.IndexOf(name)].get());
  CheckCalls(plan);
  CheckLimit(PTERUN_LIMIT_VALUES, Count(plan.values()), "it has");
  Graph graph;
  graph.name = name;
  GraphBuilder builder(program, graph);
  ReadValues(program, plan, builder);
  InstructionReader reader(program, plan, builder);
  for (const int32_t index : Items(plan.inputs())) builder.AddInput(reader.Id(index));
  for (const pte::Chain* chain : Items(plan.chains())) reader.ReadChain(*chain);
  for (const int32_t index : Items(plan.outputs())) builder.AddOutput(reader.Id(index));
  builder.CheckStates();
  FixUnreadNumbers(graph);
  ResolveStrides(graph, {ValueId(Count(plan.values())), reader.delegate_instructions()});
  return graph;
}

}  // namespace pterun
