// Matrix products in float32.

#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"
#include "kernels/engines/gemm.h"
#include "runtime/support/fused_operators.h"
#include "runtime/support/strided_loop.h"

namespace pterun {
namespace {

// [M, K] as [1, M, K].
Tensor Batched(const Tensor& matrix) {
  if (matrix.rank == 3) return matrix;
  return StridedTensor(matrix.data, matrix.dtype, Dims{1, matrix.sizes[0], matrix.sizes[1]},
                       Dims{0, matrix.strides[0], matrix.strides[1]});
}

PackedLayout LayoutFor(const Tensor& b) { return {b.sizes[0], 1, b.sizes[1], b.sizes[2]}; }

void Pack(float* packed, const Tensor& b) {
  LayoutFor(b).Pack(packed, {Data<float>(b), b.strides[0], 0, b.strides[1], b.strides[2]});
}

// The kernels read rows of A in place if each row is dense, however the rows lie.
void RequireDenseRows(const Call& call, size_t input) {
  const Tensor& a = call[input].tensor();
  if (a.sizes[a.rank - 1] > 1 && a.strides[a.rank - 1] != 1) call.RequireLayout(input);
}

// A product whose right-hand side is packed on each call. Its operands start at input kFirst.
template <int kRank, size_t kFirst = 0>
struct MatrixProduct {
  Call call;

  void Infer() const {
    const Tensor &left = call[kFirst].float32_tensor(), &right = call[kFirst + 1].float32_tensor();
    RequireRank(left, kRank, "the left operand");
    RequireRank(right, kRank, "the right operand");
    const Tensor a = Batched(left), b = Batched(right);
    if (a.sizes[0] != b.sizes[0] || a.sizes[2] != b.sizes[1]) {
      Fail("cannot multiply shape ", Sizes(left), " by shape ", Sizes(right));
    }
    Dims sizes = Sizes(left);
    sizes[kRank - 1] = b.sizes[2];
    call.SetOutput(PTERUN_FLOAT32, sizes);
    RequireDenseRows(call, kFirst);
    call.ReserveScratch(LayoutFor(b).floats() * sizeof(float));
  }

  void Run() const {
    const Tensor a = Batched(call[kFirst].tensor()), b = Batched(call[kFirst + 1].tensor());
    Pack(call.scratch<float>(), b);
    Multiply({.layout = LayoutFor(b),
              .b = call.scratch<float>(),
              .rows = a.sizes[1],
              .a = Data<float>(a),
              .a_stride = a.strides[1],
              .a_batch_stride = a.strides[0],
              .c = Data<float>(call.output()),
              .c_stride = b.sizes[2],
              .c_batch_stride = a.sizes[1] * b.sizes[2]});
  }
};

// (addend, a, b, beta, alpha) -> beta * addend + alpha * a b
struct AddProduct : MatrixProduct<2, 1> {
  void Run() const {
    const Tensor& output = call.output();
    const Tensor addend = Broadcast(call[0].float32_tensor(), Sizes(output));
    const float beta = float(call[3].number()), alpha = float(call[4].number());
    MatrixProduct::Run();
    const StridedLoop loop({&output, &addend});
    loop.WalkInParallel([&](const StridedLoop::Offsets& at, int64_t length) {
      float* to = Data<float>(output) + at[0];
      const float* from = Data<float>(addend) + at[1];
      // A beta of zero ignores the addend, even where that is NaN.
      for (int64_t i = 0; i < length; ++i)
        to[i] = alpha * to[i] + (beta == 0 ? 0 : beta * from[i * loop.steps()[1]]);
    });
  }
};

struct PackMatrix {
  Call call;

  void Infer() const {
    RequireRank(call[0].float32_tensor(), 2, "the right operand");
    call.SetOutput(PTERUN_FLOAT32, Dims{LayoutFor(Batched(call[0].tensor())).floats()});
  }
  void Run() const { Pack(Data<float>(call.output()), Batched(call[0].tensor())); }
};

struct Linear {
  Call call;
  const Tensor& input = call[fused::kInput].float32_tensor();
  const PackedLayout layout{1, 1, call[fused::kWeightSizes][0].integer(),
                            call[fused::kWeightSizes][1].integer()};

  void Infer() const {
    if (input.rank != 2 || input.sizes[1] != layout.depth) {
      Fail("cannot multiply shape ", Sizes(input), " by shape ", call[fused::kWeightSizes].dims());
    }
    RequirePacked(call, layout.floats());
    RequireDenseRows(call, fused::kInput);
    const Dims sizes{input.sizes[0], layout.columns};
    const Argument shape = call[fused::kShape];
    call.SetOutput(PTERUN_FLOAT32,
                   shape.is_none() ? sizes : ResolveShape(shape.dims(), CheckedProduct(sizes)));
    InferEpilogue(call, layout.columns, {});
  }

  void Run() const {
    Multiply({.layout = layout,
              .b = Data<float>(call[fused::kPacked].tensor()),
              .rows = input.sizes[0],
              .a = Data<float>(input),
              .a_stride = input.strides[0],
              .c = Data<float>(call.output()),
              .c_stride = layout.columns,
              .epilogue = ReadEpilogue(call)});
  }
};

constexpr pterun_operator kOperators[] = {
    Declare<AddProduct>("aten::addmm.out", 5),
    Declare<MatrixProduct<3>>("aten::bmm.out", 2),
    Declare<MatrixProduct<2>>("aten::mm.out", 2),
    Declare<Linear>(fused::kLinear, fused::kLinearInputs),
    Declare<PackMatrix>(fused::kPackMatrix, 1),
};

}  // namespace

OperatorFamily matmul_operators() { return kOperators; }

}  // namespace pterun
