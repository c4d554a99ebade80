// Element-wise calls that a pass has joined. Their intermediate results never reach memory.

#include "runtime/backends/cuda/engines/translation.h"
#include "runtime/backends/cuda/operator.h"
#include "runtime/toolkit/shapes.h"

namespace pterun::cuda {
namespace {

// The tensors of a list, broadcast to one shape.
std::vector<Tensor> ReadPart(const Argument& list, bool adds_last_axis) {
  if (list.count() == 0) Fail("a part of a concatenation has no inputs");
  Dims sizes;
  for (size_t i = 0; i < list.count(); ++i) sizes = BroadcastShapes(sizes, Sizes(list[i].tensor()));
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < list.count(); ++i) {
    const Tensor tensor = Broadcast(list[i].tensor(), sizes);
    Dims longer = sizes;
    if (adds_last_axis) longer.push_back(1);
    tensors.push_back(StridedTensor(tensor.data, tensor.dtype, longer, Strides(tensor)));
  }
  return tensors;
}

// Adds what feeds the two parts, each stretched to the shape of the whole.
Joint AddParts(const Call& call, bool stacks, std::vector<FormulaInput>& inputs) {
  const std::vector<Tensor> first = ReadPart(call[1], stacks), second = ReadPart(call[2], stacks);
  const int axis = ExistingAxis(stacks ? -1 : call[3].integer(), first[0].rank);
  Dims sizes = Sizes(first[0]);
  if (second[0].rank == sizes.size()) sizes[axis] = second[0].sizes[axis];
  if (sizes != Sizes(second[0])) {
    Fail("cannot join shapes ", Sizes(first[0]), " and ", Sizes(second[0]));
  }
  const int64_t split = first[0].sizes[axis];
  sizes[axis] += split;

  const auto add = [&](Tensor tensor, chain::Side side, int64_t start) {
    if (tensor.sizes[axis] <= 1) tensor.strides[axis] = 0;
    tensor.sizes[axis] = sizes[axis];
    inputs.push_back({tensor, side, -start * tensor.strides[axis]});
  };
  for (const Tensor& tensor : first) add(tensor, chain::Side::kFirst, 0);
  for (const Tensor& tensor : second) add(tensor, chain::Side::kSecond, split);
  Tensor positions = StridedTensor(nullptr, PTERUN_INT64, sizes, {});
  positions.strides[axis] = 1;
  return {positions, split};
}

// The output gets the layout of the first full-sized input.
Tensor Describe(Work& work, std::span<const FormulaInput> inputs) {
  Dims sizes, order;
  for (const FormulaInput& input : inputs) sizes = BroadcastShapes(sizes, Sizes(input.tensor));
  for (const FormulaInput& input : inputs) {
    if (order.empty() && Dims(Sizes(input.tensor)) == sizes) order = MemoryOrder(input.tensor);
  }
  work.Describe(sizes, order);
  return work.call.output();
}

// Row-major pairs lie alike in memory, whatever the shape of the axes before them.
Tensor DescribeStack(Work& work, const Tensor& whole, const Dims& part_size) {
  Dims sizes = Sizes(whole);
  if (!part_size.empty()) {
    if (part_size[part_size.size() - 1] != 1) Fail("cannot stack parts of shape ", part_size);
    sizes = ResolveShape(part_size, CheckedProduct(sizes) / 2);
    sizes[sizes.size() - 1] = 2;
  }
  work.Describe(sizes);
  return DenseTensor(work.call.output().data, work.call.output().dtype, Sizes(whole));
}

void FusedElementwise(Work& work) {
  const Call& call = work.call;
  const bool stacks = !call[4].is_none(), joins = stacks || call[1].count() + call[2].count() > 0;
  std::vector<FormulaInput> inputs;
  for (size_t i = 0; i < call[0].count(); ++i) inputs.push_back({call[0][i].tensor()});
  if (stacks && !inputs.empty()) Fail("a stack takes no inputs but those of its parts");
  const Joint joint = joins ? AddParts(call, stacks, inputs) : Joint();
  const Formula formula = Formula::Read(call[5], call[6].boolean(), inputs.size());
  if (work.is_planning() && !IsReal(call)) Fail("is not defined for complex numbers");
  for (const FormulaInput& input : inputs) {
    if (formula.is_integer && IsFloating(input.tensor.dtype)) {
      Fail("an integer formula cannot read ", DTypeName(input.tensor.dtype));
    }
  }
  const Tensor output =
      stacks ? DescribeStack(work, joint.positions, call[4].dims()) : Describe(work, inputs);
  RunFormula(work, formula, output, inputs, joint);
}

constexpr Implementation kOperators[] = {Own(kFusedElementwise, FusedElementwise)};

}  // namespace

Family fused_elementwise_operators() { return kOperators; }

}  // namespace pterun::cuda
