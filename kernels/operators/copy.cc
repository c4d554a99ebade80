// Operators that move elements into new or existing memory.

#include "kernels/core/convert.h"
#include "kernels/core/operator.h"
#include "kernels/engines/joining.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// The requested memory format is ignored: layouts are the runtime's choice until a tensor leaves.
void Cast(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  if (!space.is_planning()) return ConvertTensor(call.output(), input);
  if (input.dtype == call.output().dtype) return call.SetView(Sizes(input), Strides(input));
  call.SetOutput(Sizes(input), MemoryOrder(input));
}

void Copy(Workspace& space) {
  const Call& call = space.call;
  if (space.is_planning()) return call.SetOutput(Sizes(call[0].tensor()));
  ConvertTensor(call.output(), call[1].tensor());
}

void CopyInPlace(Workspace& space) {
  ConvertTensor(space.call[0].tensor(), space.call[1].tensor());
}

void Concatenate(Workspace& space) {
  const Call& call = space.call;
  const Joining joining(call[0], call[1].integer());
  if (space.is_planning()) return call.SetOutput(joining.sizes(), joining.order());
  joining.Run(call.output());
}

void Stack(Workspace& space) {
  const Call& call = space.call;
  const Argument parts = call[0];
  const Tensor& first = parts[0].tensor();
  const int axis = WrapAxis(call[1].integer(), first.rank + 1);
  if (space.is_planning()) {
    Dims sizes = Sizes(first);
    for (size_t i = 1; i < parts.count(); ++i) RequireShape(parts[i].tensor(), sizes, "a part");
    sizes.insert(axis, int64_t(parts.count()));
    return call.SetOutput(sizes);
  }
  const Tensor& output = call.output();
  for (size_t i = 0; i < parts.count(); ++i) {
    ConvertTensor(Region(output).Select(axis, int64_t(i)).In(output), parts[i].tensor());
  }
}

// A copy of input 0 with input 1 in the part that kPart names.
template <auto kPart>
void Scatter(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  if (space.is_planning()) {
    RequireShape(call[1].tensor(), kPart(Region(input), call).sizes, "the source");
    return call.SetOutput(Sizes(input), MemoryOrder(input));
  }
  const Tensor& output = call.output();
  ConvertTensor(output, input);
  ConvertTensor(kPart(Region(output), call).In(output), call[1].tensor());
}

constexpr auto SliceScatter = Scatter<[](Region whole, Call call) { return whole.Slice(call, 2); }>;
constexpr auto SelectScatter = Scatter<[](Region whole, Call call) {
  return whole.Select(ExistingAxis(call[2].integer(), whole.sizes.size()), call[3].integer());
}>;

void Overwrite(Workspace& space) {
  const Call& call = space.call;
  const Tensor &input = call[0].tensor(), &source = call[1].tensor();
  const auto part_of = [cuts = call[2]](const Tensor& whole) {
    Region part(whole);
    for (size_t at = 0; at < cuts.count(); at += 4) {
      const int axis = ExistingAxis(cuts[at].integer(), part.sizes.size());
      const int64_t start = cuts[at + 1].integer(), step = cuts[at + 3].integer();
      step == 0 ? part.Select(axis, start) : part.Slice(axis, start, cuts[at + 2].integer(), step);
    }
    return part;
  };
  if (space.is_planning()) {
    Broadcast(source, part_of(input).sizes);
    return call.SetOutput(input.dtype, Sizes(input), MemoryOrder(input));
  }
  // The output may lie where the input does, or where a source does that covers it all.
  const Tensor &output = call.output(), part = part_of(output).In(output);
  if (output.data != input.data && Numel(part) < Numel(output)) ConvertTensor(output, input);
  if (output.data != source.data) ConvertTensor(part, source);
}

void ViewAsReal(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  if (space.is_planning()) {
    if (!IsComplex(input.dtype)) Fail("is not defined for ", DTypeName(input.dtype));
    Dims sizes = Sizes(input);
    sizes.push_back(2);
    return call.SetOutput(PartDType(input.dtype), sizes);
  }
  ConvertTensor(DenseTensor(call.output().data, input.dtype, Sizes(input)), input);
}

// Upstream's wheel lacks it, but its exporter writes it for rotary embeddings.
void ViewAsComplex(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  if (input.dtype != PTERUN_FLOAT32 && input.dtype != PTERUN_FLOAT64) {
    Fail("is not defined for ", DTypeName(input.dtype));
  }
  if (input.rank == 0 || input.sizes[input.rank - 1] != 2) {
    Fail("shape ", Sizes(input), " does not end in a real and an imaginary part");
  }
  if (space.is_planning()) {
    return call.SetOutput(ComplexDType(input.dtype), Sizes(input).first(input.rank - 1));
  }
  ConvertTensor(DenseTensor(call.output().data, input.dtype, Sizes(input)), input);
}

// The amounts come in pairs, from the last axis backwards. A negative one crops.
void ConstantPad(Workspace& space) {
  const Call& call = space.call;
  const Tensor& input = call[0].tensor();
  const Argument amounts = call[1];
  const auto amount = [&](int axis, int side) -> int64_t {
    const size_t index = 2 * (input.rank - 1 - axis) + side;
    if (index >= amounts.count()) return 0;
    return std::clamp(amounts[index].integer(), -2 * kMaxBytes, 2 * kMaxBytes);
  };
  if (space.is_planning()) {
    if (amounts.count() % 2 != 0 || amounts.count() > 2 * size_t(input.rank)) {
      Fail("cannot pad shape ", Sizes(input), " by ", amounts.count(), " amounts");
    }
    Dims sizes = Sizes(input);
    for (int axis = 0; axis < input.rank; ++axis) sizes[axis] += amount(axis, 0) + amount(axis, 1);
    return call.SetOutput(sizes, MemoryOrder(input));
  }

  // Fills the margins one axis at a time, closing in on the part that the input covers. Where they
  // would be many short runs, it is quicker to fill it all.
  constexpr int64_t kShortRun = 512;
  const Tensor value = call[2].as_tensor();
  Tensor from = input, to = call.output();
  bool is_filled = false;
  for (int axis = 0; axis < input.rank; ++axis) {
    is_filled |= (amount(axis, 0) > 0 || amount(axis, 1) > 0) &&
                 to.sizes[axis] * to.strides[axis] < kShortRun;
  }
  if (is_filled) ConvertTensor(to, value);
  for (int axis = 0; axis < input.rank; ++axis) {
    const int64_t size = to.sizes[axis];
    const int64_t begin = std::clamp<int64_t>(amount(axis, 0), 0, size);
    const int64_t end = std::clamp<int64_t>(size - amount(axis, 1), begin, size);
    if (!is_filled) {
      ConvertTensor(Narrow(to, axis, 0, begin), value);
      ConvertTensor(Narrow(to, axis, end, size - end), value);
    }
    if (begin == end) return;
    to = Narrow(to, axis, begin, end - begin);
    from = Narrow(from, axis, begin - amount(axis, 0), end - begin);
  }
  ConvertTensor(to, from);
}

// (row, index): extends its output to index + 1 rows and writes the last. The earlier rows are
// those of the loop's earlier turns, whose memory the executor keeps.
void StackRow(Workspace& space) {
  const Call& call = space.call;
  const Tensor& row = call[0].tensor();
  const int64_t index = call[1].integer();
  if (!space.is_planning()) return ConvertTensor(Narrow(call.output(), 0, index, 1), row);
  Dims sizes = Sizes(row);
  sizes.insert(0, index);
  if (index != 0 && sizes != Sizes(call.output())) {
    Fail("row ", index, " of shape ", Sizes(row), " does not extend shape ", Sizes(call.output()));
  }
  ++sizes[0];
  call.SetOutput(sizes);
}

constexpr Definition kOperators[] = {
    Declare<Cast>("aten::_to_copy.out"),
    Declare<Concatenate>("aten::cat.out"),
    Declare<ConstantPad>("aten::constant_pad_nd.out"),
    Declare<Copy>("aten::copy.out"),
    Declare<CopyInPlace>("aten::copy_", Phases::kRunOnly),
    Declare<SelectScatter>("aten::select_scatter.out"),
    Declare<SliceScatter>("aten::slice_scatter.out"),
    Declare<Stack>("aten::stack.out"),
    Declare<ViewAsComplex>("aten::view_as_complex_copy.out"),
    Declare<ViewAsReal>("aten::view_as_real_copy.out"),
    Declare<Cast>("dim_order_ops::_to_dim_order_copy.out"),
    Declare<StackRow>("executorch_prim::et_copy_index.tensor"),
    DeclareOverwriting<Overwrite>(fused::kOverwrite),
};

}  // namespace

OperatorFamily copy_operators() { return kOperators; }

}  // namespace pterun
