// Operators that move elements into new or existing memory.

#include "kernels/core/convert.h"
#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"

namespace pterun {
namespace {

// The requested memory format is ignored: layouts are the runtime's choice until a tensor leaves.
struct Cast {
  Call call;

  void Infer() const {
    const Tensor& input = call[0].tensor();
    if (input.dtype == call.output().dtype) return call.SetView(Sizes(input), Strides(input));
    call.SetOutput(Sizes(input), MemoryOrder(input));
  }
  void Run() const { ConvertTensor(call.output(), call[0].tensor()); }
};

struct Copy {
  Call call;

  void Infer() const { call.SetOutput(Sizes(call[0].tensor())); }
  void Run() const { ConvertTensor(call.output(), call[1].tensor()); }
};

struct CopyInPlace {
  Call call;

  void Run() const { ConvertTensor(call[0].tensor(), call[1].tensor()); }
};

class Concatenate {
 public:
  explicit Concatenate(Call call) : call_(call), parts_(call[0]), first_(&parts_[0].tensor()) {
    for (size_t i = 1; i < parts_.count() && IsSkipped(*first_); ++i) first_ = &parts_[i].tensor();
    if (first_->rank == 0) Fail("cannot join tensors that have no axes");
    axis_ = IsSkipped(*first_) ? 0 : WrapAxis(call[1].integer(), first_->rank);
  }

  void Infer() const {
    Dims sizes = Sizes(*first_);
    int64_t total = 0;
    for (size_t i = 0; i < parts_.count(); ++i) {
      const Tensor& part = parts_[i].tensor();
      if (IsSkipped(part)) continue;
      RequireRank(part, sizes.size(), "a part");
      total += sizes[axis_] = part.sizes[axis_];
      RequireShape(part, sizes, "a part");
    }
    sizes[axis_] = total;
    call_.SetOutput(sizes, MemoryOrder(*first_));
  }

  void Run() const {
    int64_t start = 0;
    for (size_t i = 0; i < parts_.count(); ++i) {
      const Tensor& part = parts_[i].tensor();
      if (IsSkipped(part)) continue;
      ConvertTensor(Narrow(call_.output(), axis_, start, part.sizes[axis_]), part);
      start += part.sizes[axis_];
    }
  }

 private:
  // PyTorch lets a tensor of shape [0] stand for nothing, whatever the others' shapes.
  static bool IsSkipped(const Tensor& part) { return part.rank == 1 && part.sizes[0] == 0; }

  Call call_;
  Argument parts_;
  const Tensor* first_;
  int axis_;
};

struct Stack {
  Call call;
  const Argument parts = call[0];
  const Tensor& first = parts[0].tensor();
  const int axis = WrapAxis(call[1].integer(), first.rank + 1);

  void Infer() const {
    Dims sizes = Sizes(first);
    for (size_t i = 1; i < parts.count(); ++i) RequireShape(parts[i].tensor(), sizes, "a part");
    sizes.insert(axis, int64_t(parts.count()));
    call.SetOutput(sizes);
  }

  void Run() const {
    const Tensor& output = call.output();
    for (size_t i = 0; i < parts.count(); ++i)
      ConvertTensor(Region(output).Select(axis, int64_t(i)).In(output), parts[i].tensor());
  }
};

// A copy of input 0 with input 1 in the part that kPart names.
template <auto kPart>
struct Overwrite {
  Call call;
  const Tensor& input = call[0].tensor();

  void Infer() const {
    RequireShape(call[1].tensor(), kPart(Region(input), call).sizes, "the source");
    call.SetOutput(Sizes(input), MemoryOrder(input));
  }

  void Run() const {
    const Tensor& output = call.output();
    ConvertTensor(output, input);
    ConvertTensor(kPart(Region(output), call).In(output), call[1].tensor());
  }
};

using SliceScatter = Overwrite<[](Region whole, Call call) { return whole.Slice(call, 2); }>;
using SelectScatter = Overwrite<[](Region whole, Call call) {
  return whole.Select(ExistingAxis(call[2].integer(), whole.sizes.size()), call[3].integer());
}>;

struct ViewAsReal {
  Call call;
  const Tensor& input = call[0].tensor();

  void Infer() const {
    if (!IsComplex(input.dtype)) Fail("is not defined for ", DTypeName(input.dtype));
    Dims sizes = Sizes(input);
    sizes.push_back(2);
    call.SetOutput(PartDType(input.dtype), sizes);
  }
  void Run() const {
    ConvertTensor(DenseTensor(call.output().data, input.dtype, Sizes(input)), input);
  }
};

// Upstream's wheel lacks it, but its exporter writes it for rotary embeddings.
struct ViewAsComplex {
  Call call;
  const Tensor& input = call[0].tensor();

  void Infer() const {
    if (input.dtype != PTERUN_FLOAT32 && input.dtype != PTERUN_FLOAT64) {
      Fail("is not defined for ", DTypeName(input.dtype));
    }
    if (input.rank == 0 || input.sizes[input.rank - 1] != 2) {
      Fail("shape ", Sizes(input), " does not end in a real and an imaginary part");
    }
    call.SetOutput(ComplexDType(input.dtype), Sizes(input).first(input.rank - 1));
  }
  void Run() const {
    ConvertTensor(DenseTensor(call.output().data, input.dtype, Sizes(input)), input);
  }
};

// The amounts come in pairs, from the last axis backwards. A negative one crops.
struct ConstantPad {
  Call call;
  const Tensor& input = call[0].tensor();

  int64_t Amount(int axis, int side) const {
    const size_t index = 2 * (input.rank - 1 - axis) + side;
    return index < call[1].count()
               ? std::clamp(call[1][index].integer(), -2 * kMaxBytes, 2 * kMaxBytes)
               : 0;
  }

  void Infer() const {
    if (call[1].count() % 2 != 0 || call[1].count() > 2 * size_t(input.rank)) {
      Fail("cannot pad shape ", Sizes(input), " by ", call[1].count(), " amounts");
    }
    Dims sizes = Sizes(input);
    for (int axis = 0; axis < input.rank; ++axis) sizes[axis] += Amount(axis, 0) + Amount(axis, 1);
    call.SetOutput(sizes, MemoryOrder(input));
  }

  // Fills the margins one axis at a time, closing in on the part that the input covers.
  void Run() const {
    const Tensor value = call[2].as_tensor();
    Tensor from = input, to = call.output();
    for (int axis = 0; axis < input.rank; ++axis) {
      const int64_t size = to.sizes[axis];
      const int64_t begin = std::clamp<int64_t>(Amount(axis, 0), 0, size);
      const int64_t end = std::clamp<int64_t>(size - Amount(axis, 1), begin, size);
      ConvertTensor(Narrow(to, axis, 0, begin), value);
      ConvertTensor(Narrow(to, axis, end, size - end), value);
      if (begin == end) return;
      to = Narrow(to, axis, begin, end - begin);
      from = Narrow(from, axis, begin - Amount(axis, 0), end - begin);
    }
    ConvertTensor(to, from);
  }
};

// (row, index): extends its output to index + 1 rows and writes the last. The earlier rows are
// those of the loop's earlier turns, whose memory the executor keeps.
struct StackRow {
  Call call;

  void Infer() const {
    const int64_t index = call[1].integer();
    Dims sizes = Sizes(call[0].tensor());
    sizes.insert(0, index);
    if (index != 0 && sizes != Sizes(call.output())) {
      Fail("row ", index, " of shape ", Sizes(call[0].tensor()), " does not extend shape ",
           Sizes(call.output()));
    }
    ++sizes[0];
    call.SetOutput(sizes);
  }
  void Run() const {
    ConvertTensor(Narrow(call.output(), 0, call[1].integer(), 1), call[0].tensor());
  }
};

constexpr pterun_operator kOperators[] = {
    Declare<Cast>("aten::_to_copy.out", 3, PTERUN_OPERATOR_MAY_VIEW),
    Declare<Concatenate>("aten::cat.out", 2),
    Declare<ConstantPad>("aten::constant_pad_nd.out", 3),
    Declare<Copy>("aten::copy.out", 3),
    Declare<CopyInPlace>("aten::copy_", 3, 0, /*mutated_inputs=*/1),
    Declare<SelectScatter>("aten::select_scatter.out", 4),
    Declare<SliceScatter>("aten::slice_scatter.out", 6),
    Declare<Stack>("aten::stack.out", 2),
    Declare<ViewAsComplex>("aten::view_as_complex_copy.out", 1),
    Declare<ViewAsReal>("aten::view_as_real_copy.out", 1),
    Declare<Cast>("dim_order_ops::_to_dim_order_copy.out", 3, PTERUN_OPERATOR_MAY_VIEW),
    Declare<StackRow>("executorch_prim::et_copy_index.tensor", 2),
};

}  // namespace

OperatorFamily copy_operators() { return kOperators; }

}  // namespace pterun
