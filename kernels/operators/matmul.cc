// Matrix products. Those in float32 and the half-precision dtypes run on the packed engine.

#include "kernels/core/operator.h"
#include "kernels/engines/expanding_product.h"
#include "kernels/engines/paired_product.h"
#include "kernels/engines/plain_product.h"
#include "kernels/engines/thin_product.h"
#include "kernels/engines/thread_memory.h"
#include "kernels/engines/weight_balance.h"
#include "runtime/support/strided_loop.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// [K] or [M, K] as [1, M, K].
Tensor Batched(const Tensor& matrix) {
  Tensor batch = matrix;
  for (; batch.rank < 3; ++batch.rank) {
    std::shift_right(batch.sizes, batch.sizes + 3, 1);
    std::shift_right(batch.strides, batch.strides + 3, 1);
    batch.sizes[0] = 1;
    batch.strides[0] = 0;
  }
  return batch;
}

Tensor Transposed(Tensor batch) {
  std::swap(batch.sizes[1], batch.sizes[2]);
  std::swap(batch.strides[1], batch.strides[2]);
  return batch;
}

// The kernels read rows of A in place if each row is dense, however the rows lie.
Tensor ReadRows(Workspace& space, const Tensor& a, DType working) {
  const bool has_dense_rows = a.sizes[a.rank - 1] <= 1 || a.strides[a.rank - 1] == 1;
  return a.dtype == working && has_dense_rows ? a : space.Read(a, working);
}

// [..., K] as [1, M, K] with dense rows.
Tensor ReadAsMatrix(Workspace& space, const Tensor& a, DType working) {
  if (a.rank <= 2) return ReadRows(space, Batched(a), working);
  const Dims sizes{1, Product(Sizes(a).first(a.rank - 1)), a.sizes[a.rank - 1]};
  return DenseTensor(space.Read(a, working).data, working, sizes);
}

PackedLayout LayoutFor(const Tensor& b, Operands operands = Operands::kFloat32) {
  return {b.sizes[0], 1, b.sizes[1], b.sizes[2], operands};
}

// Of a weight that is packed once.
Operands StoredOperands(int64_t depth, const Argument& allows_bfloat16, const Argument& stored_as) {
  const Operands operands = FloatOperands(allows_bfloat16.boolean());
  if (operands != Operands::kFloat32 || stored_as.is_none() || depth % 2 != 0) return operands;
  if (stored_as.integer() == PTERUN_FLOAT16) return Operands::kFloat32ByFloat16;
  return stored_as.integer() == PTERUN_BFLOAT16 ? Operands::kFloat32ByBfloat16 : operands;
}

void Pack(Workspace& space, float* packed, const PackedLayout& layout, Tensor b) {
  if (b.dtype != PTERUN_FLOAT32) b = space.Read(b, PTERUN_FLOAT32, MemoryOrder(b));
  if (space.is_planning() || Numel(b) == 0) return;
  layout.Pack(packed, {Data<float>(b), b.strides[0], 0, b.strides[1], b.strides[2]});
}

// C is dense, and A has dense rows.
void MultiplyPacked(float* c, const Tensor& a, const PackedLayout& layout, const float* packed) {
  Multiply({.layout = layout,
            .b = packed,
            .rows = a.sizes[1],
            .a = a.data,
            .a_stride = a.strides[1],
            .a_batch_stride = a.strides[0],
            .c = c,
            .c_stride = layout.columns,
            .c_batch_stride = a.sizes[1] * layout.columns});
}

// Of many small matrices, each thread packs one at a time and multiplies it in its own cache.
bool AreManyAndSmall(const Tensor& b) {
  constexpr int64_t kMany = 4, kSmall = 1 << 16;
  return b.dtype == PTERUN_FLOAT32 && b.sizes[0] >= kMany && Numel(b) > 0 &&
         b.sizes[1] * RoundUp(b.sizes[2], simd::kMaxPanelWidth) <= kSmall;
}

void MultiplyOneByOne(Workspace& space, float* c, const Tensor& a, const Tensor& b) {
  constexpr int64_t kTaskProducts = 1 << 17;
  const PackedLayout layout(1, 1, b.sizes[1], b.sizes[2]);
  const int64_t batches = b.sizes[0], rows = a.sizes[1];
  const int64_t together = CeilDiv(kTaskProducts / layout.words() + 1, rows);
  const ThreadMemory memory(space, CeilDiv(batches, together), layout.words());
  if (space.is_planning()) return;
  memory.ForEach(CeilDiv(batches, together), [&](int64_t task, float* packed, int) {
    for (int64_t i = task * together; i < std::min((task + 1) * together, batches); ++i) {
      layout.Pack(packed, {Data<float>(b) + i * b.strides[0], 0, 0, b.strides[1], b.strides[2]});
      MultiplyPacked(c + i * rows * layout.columns, Narrow(a, 0, i, 1), layout, packed);
    }
  });
}

void PackAndMultiply(Workspace& space, float* c, Tensor a, const Tensor& b) {
  // A has been widened from the same dtype, so rounding it is exact.
  const PackedLayout layout = LayoutFor(b, FloatOperands(b.dtype == PTERUN_BFLOAT16 && IsDense(a)));
  float* packed = space.Take<float>(layout.words());
  Pack(space, packed, layout, b);
  if (layout.operands == Operands::kBfloat16) {
    const WordRows rows =
        ReadFor(space, layout, Data<float>(a), a.sizes[0] * a.sizes[1], a.sizes[2]);
    a = DenseTensor(const_cast<void*>(rows.data), a.dtype,
                    Dims{a.sizes[0], a.sizes[1], rows.stride});
  }
  if (!space.is_planning()) MultiplyPacked(c, a, layout, packed);
}

// C = A B for batches of matrices. A has dense rows, and like the row-major C is of a working type.
void MultiplyBatches(Workspace& space, const Tensor& c, const Tensor& a, const Tensor& b) {
  if (Numel(c) == 0) return;
  if (c.dtype == PTERUN_FLOAT32) {
    if (SuitsDotProducts(a, b)) return MultiplyByDotProducts(space, Data<float>(c), a, b, {});
    if (AreByVectors(a, b)) return MultiplyByVectors(space, Data<float>(c), a, b);
    // One row by a matrix of dense columns is the same as that matrix's transpose by a vector.
    if (b.dtype == PTERUN_FLOAT32 && b.strides[1] == 1 &&
        AreByVectors(Transposed(b), Transposed(a))) {
      return MultiplyByVectors(space, Data<float>(c), Transposed(b), Transposed(a));
    }
    if (AreShallow(a, b)) return MultiplyShallow(space, Data<float>(c), a, b);
    if (AreTiny(a, b)) {
      if (!space.is_planning()) MultiplyTiny(Data<float>(c), a, b);
      return;
    }
    if (const bool are_small = AreSmall(a, b); are_small || HaveFewRows(a, b)) {
      const Tensor right = are_small ? ReadRows(space, b, PTERUN_FLOAT32) : b;
      if (!space.is_planning()) MultiplyFewRows(Data<float>(c), a, right);
      return;
    }
    if (AreManyAndSmall(b)) return MultiplyOneByOne(space, Data<float>(c), a, b);
    return PackAndMultiply(space, Data<float>(c), a, b);
  }
  const Tensor right = ReadPlainOperand(space, b, c.dtype);
  if (!space.is_planning()) MultiplyPlain(c, a, right);
}

// Makes the call's output the product, and returns that in its working type.
Tensor WriteProduct(Workspace& space, const Tensor& left, const Tensor& right, int rank) {
  const DType working = ProductWorkingType(left, right);
  RequireRank(left, rank, "the left operand");
  RequireRank(right, rank, "the right operand");
  const Tensor a = Batched(left), b = Batched(right);
  if (a.sizes[0] != b.sizes[0] || a.sizes[2] != b.sizes[1]) {
    Fail("cannot multiply shape ", Sizes(left), " by shape ", Sizes(right));
  }
  Dims sizes = Sizes(left);
  sizes[rank - 1] = b.sizes[2];
  const Tensor c = space.Write(left.dtype, working, sizes);
  MultiplyBatches(space, c, ReadRows(space, a, working), b);
  return c;
}

template <int kRank>
void MatrixProduct(Workspace& space) {
  WriteProduct(space, space.call[0].tensor(), space.call[1].tensor(), kRank);
}

// c = alpha * c + beta * addend. The factors are tensors with no axes.
void AddScaled(Workspace& space, const Tensor& c, const Tensor& alpha, const Tensor& addend,
               const Tensor& beta) {
  const Tensor terms =
      Broadcast(addend.dtype == c.dtype ? addend : space.Read(addend, c.dtype), Sizes(c));
  const Tensor factors[] = {space.Read(alpha, c.dtype), space.Read(beta, c.dtype)};
  if (space.is_planning()) return;
  const StridedLoop loop({&c, &terms});
  WithNumberType(c.dtype, [&]<typename T>(T) {
    loop.WalkInParallel([&](const StridedLoop::Offsets& at, int64_t length) {
      const T own = *Data<T>(factors[0]), other = *Data<T>(factors[1]);
      T* to = Data<T>(c) + at[0];
      const T* from = Data<T>(terms) + at[1];
      // A beta of zero ignores the addend, even where that is NaN.
      for (int64_t i = 0; i < length; ++i) {
        to[i] = Times(own, to[i]) + (other == T{} ? T{} : Times(other, from[i * loop.steps()[1]]));
      }
    });
  });
}

// (addend, a, b, beta, alpha) -> beta * addend + alpha * a b
void AddProduct(Workspace& space) {
  const Call& call = space.call;
  for (const size_t factor : {3, 4}) call[factor].number();
  const Tensor c = WriteProduct(space, call[1].tensor(), call[2].tensor(), 2);
  AddScaled(space, c, call[4].as_tensor(), call[0].tensor(), call[3].as_tensor());
}

// ([..., K], weight [N, K] or [K], bias?) -> [..., N] or [...]
void Linear(Workspace& space) {
  const Tensor &input = space.call[0].tensor(), &weight = space.call[1].tensor();
  const DType working = ProductWorkingType(input, weight);
  if (input.rank < 1 || weight.rank < 1 || weight.rank > 2 ||
      Sizes(input).back() != Sizes(weight).back()) {
    Fail("shape ", Sizes(input), " does not fit a weight of shape ", Sizes(weight));
  }
  Dims sizes = Sizes(input).first(input.rank - 1);
  if (weight.rank == 2) sizes.push_back(weight.sizes[0]);
  const Tensor c = space.Write(input.dtype, working, sizes);
  MultiplyBatches(space, c, ReadAsMatrix(space, input, working), Transposed(Batched(weight)));
  if (const Tensor* bias = space.call[2].optional_tensor()) {
    int64_t value = 1;
    const Tensor one = DenseTensor(&value, PTERUN_INT64, {});
    AddScaled(space, c, one, *bias, one);
  }
}

// A narrow weight is packed as its columns, one after another.
Tensor ColumnsAt(const float* packed, int64_t depth, int64_t columns) {
  return StridedTensor(const_cast<float*>(packed), PTERUN_FLOAT32, Dims{1, depth, columns},
                       Dims{depth * columns, 1, depth});
}

void PackMatrix(Workspace& space) {
  const Tensor& weight = RequirePackable(space.call[0].tensor());
  if (weight.rank != 3 || weight.sizes[0] == 0) RequireRank(weight, 2, "the weight");
  Tensor b = space.call[1].boolean() ? Transposed(Batched(weight)) : Batched(weight);
  b.sizes[0] = 1;
  if (IsNarrow(b.sizes[1], b.sizes[2])) {
    const Tensor packed = space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, Dims{Numel(b)});
    if (!space.is_planning())
      ConvertTensor(ColumnsAt(Data<float>(packed), b.sizes[1], b.sizes[2]), b);
    return;
  }
  const PackedLayout layout =
      LayoutFor(b, StoredOperands(b.sizes[1], space.call[2], space.call[3]));
  const Tensor packed = space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, Dims{layout.words()});
  Pack(space, Data<float>(packed), layout, b);
}

void BalanceWeights(Workspace& space) {
  const Call& call = space.call;
  const Argument sizes = call[1];
  const PackedLayout layout(1, sizes[0].integer(), sizes[1].integer(), sizes[2].integer(),
                            StoredOperands(sizes[1].integer(), call[2], call[3]));
  const Tensor& weights = call[0].float32_tensor();
  RequireShape(weights, {layout.words()}, "the packed weight");
  const bool suits = WeightBalance::Suits(layout);
  const Tensor table =
      space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, Dims{suits ? WeightBalance(layout).floats() : 0});
  const float* const packed = Data<float>(space.Read(weights, PTERUN_FLOAT32));
  if (suits) WeightBalance(layout).Measure(space, Data<float>(table), packed);
}

// Of float32 rows and a weight in any floating-point form, whichever way is the quickest.
void MultiplyStored(Workspace& space, const Gemm& gemm) {
  const PackedLayout& layout = gemm.layout;
  const WordRows rows =
      ReadFor(space, layout, static_cast<const float*>(gemm.a), gemm.rows, gemm.a_stride);
  const bool has_half_weights = simd::WordsPerStep(layout.operands) > 1 && layout.words() > 0;
  // With this many rows, the weights in float32 are no larger than the input or the result.
  const bool widens = has_half_weights &&
                      gemm.rows >= std::max<int64_t>(std::min(layout.depth, layout.columns), 256);
  const PackedLayout wide{1, 1, layout.depth, layout.columns};
  float* const widened = space.Take<float>(widens ? wide.words() : 0);
  if (space.is_planning()) return;
  if (widens) {
    WidenHalves(widened, layout, gemm.b);
  } else if (has_half_weights && gemm.rows > simd::kFewTileRows) {
    const NarrowProduct product{&layout, gemm.b, {}, gemm.c, gemm.epilogue};
    return MultiplyExpanding({&product, 1}, rows, gemm.rows);
  }
  Multiply({.layout = widens ? wide : layout,
            .b = widens ? widened : gemm.b,
            .rows = gemm.rows,
            .a = rows.data,
            .a_stride = rows.stride,
            .c = gemm.c,
            .c_stride = gemm.c_stride,
            .epilogue = gemm.epilogue});
}

void FusedLinear(Workspace& space) {
  const Tensor& input = space.call[fused::kInput].tensor();
  const Argument weight_sizes = space.call[fused::kWeightSizes], shape = space.call[fused::kShape];
  const int64_t depth = weight_sizes[0].integer();
  const PackedLayout layout{
      1, 1, depth, weight_sizes[1].integer(),
      StoredOperands(depth, space.call[fused::kAllowsBfloat16], space.call[fused::kStoredAs])};
  Dims sizes = ProductSizes(input, layout);
  if (!shape.is_none()) sizes = ResolveShape(shape.dims(), CheckedProduct(sizes));
  const bool is_narrow = IsNarrow(depth, layout.columns);
  const FusedProduct result(space, is_narrow ? depth * layout.columns : layout.words(),
                            layout.columns, sizes, {});
  Epilogue epilogue = result.epilogue;
  epilogue.factors = static_cast<const float*>(space.ReadOptional(
      space.call[fused::kFactors], PTERUN_FLOAT32, {layout.columns}, "the factors"));
  const Tensor a = ReadAsMatrix(space, input, PTERUN_FLOAT32);
  const Gemm gemm{.layout = layout,
                  .b = result.packed,
                  .rows = a.sizes[1],
                  .a = a.data,
                  .a_stride = a.strides[1],
                  .c = Data<float>(result.product),
                  .c_stride = layout.columns,
                  .epilogue = epilogue};
  if (is_narrow) {
    MultiplyByDotProducts(space, gemm.c, a, ColumnsAt(gemm.b, depth, layout.columns), epilogue);
  } else if (SuitsPairing(gemm, space.call[fused::kBalance])) {
    MultiplyPaired(space, gemm, space.call[fused::kBalance]);
  } else {
    MultiplyStored(space, gemm);
  }
  if (!space.is_planning()) result.Finish();
}

void PackMatrices(Workspace& space) {
  const Tensor& weight = space.call[0].float32_tensor();
  RequireRank(weight, 3, "the weight");
  const PackedLayout layout = LayoutFor(weight);
  const Tensor packed = space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, Dims{layout.words()});
  Pack(space, Data<float>(packed), layout, weight);
}

void BatchedProduct(Workspace& space) {
  const Tensor& input = space.call[fused::kInput].float32_tensor();
  const Argument sizes = space.call[fused::kWeightSizes];
  const PackedLayout layout(sizes[0].integer(), 1, sizes[1].integer(), sizes[2].integer());
  if (input.rank != 3 || input.sizes[0] != layout.batches || input.sizes[2] != layout.depth) {
    Fail("cannot multiply shape ", Sizes(input), " by shape ", sizes.dims());
  }
  const float* const packed = ReadPacked(space, layout.words());
  const Tensor a = ReadRows(space, input, PTERUN_FLOAT32);
  const Tensor c = space.Write(PTERUN_FLOAT32, PTERUN_FLOAT32, ProductSizes(input, layout));
  if (!space.is_planning()) MultiplyPacked(Data<float>(c), a, layout, packed);
}

constexpr Definition kOperators[] = {
    Declare<AddProduct>("aten::addmm.out"),
    Declare<MatrixProduct<3>>("aten::bmm.out"),
    Declare<Linear>("aten::linear.out"),
    Declare<MatrixProduct<2>>("aten::mm.out"),
    Declare<FusedLinear>(fused::kLinear),
    Declare<PackMatrix>(fused::kPackMatrix),
    Declare<PackMatrices>(fused::kPackMatrices),
    Declare<BatchedProduct>(fused::kBatchedProduct),
    Declare<BalanceWeights>(fused::kBalanceWeights),
};

}  // namespace

OperatorFamily matmul_operators() { return kOperators; }

}  // namespace pterun
