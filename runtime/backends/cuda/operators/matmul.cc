// Matrix products in float32 and half precision.

#include "runtime/backends/cuda/engines/fused_products.h"
#include "runtime/backends/cuda/engines/fused_result.h"
#include "runtime/backends/cuda/engines/products.h"
#include "runtime/backends/cuda/operator.h"
#include "runtime/toolkit/shapes.h"

namespace pterun::cuda {
namespace {

// Gives [K] or [M, K] the leading axes of [1, M, K].
Tensor Batched(const Tensor& tensor) {
  Dims sizes = Sizes(tensor);
  while (sizes.size() < 3) sizes.insert(0, 1);
  return Broadcast(tensor, sizes);
}

Tensor Transposed(Tensor batch) {
  std::swap(batch.sizes[1], batch.sizes[2]);
  std::swap(batch.strides[1], batch.strides[2]);
  return batch;
}

// Adds beta times a tensor that broadcasts to the result. Zero ignores it, even where it is NaN.
Epilogue Adding(Work& work, const Tensor& addend, float beta, const Tensor& result,
                int64_t columns) {
  if (beta == 0) return {};
  const Tensor terms = Broadcast(addend, Sizes(result));
  if (beta == 1 && addend.rank > 0 && Sizes(addend).back() == columns && Numel(addend) == columns) {
    return {.bias = Data<float>(work.Read(addend, PTERUN_FLOAT32))};
  }
  return {.beta = beta, .residual = Data<float>(work.Read(terms, PTERUN_FLOAT32))};
}

void MatrixProduct(Work& work) {
  Multiply(work, Data<float>(work.Write(PTERUN_FLOAT32)), Batched(work.call[0].tensor()),
           Transposed(Batched(work.call[1].tensor())), {});
}

// (addend, a, b, beta, alpha)
void AddProduct(Work& work) {
  const Call& call = work.call;
  const Tensor result = work.Write(PTERUN_FLOAT32);
  Epilogue epilogue =
      Adding(work, call[0].tensor(), float(call[3].number()), result, result.sizes[1]);
  epilogue.alpha = float(call[4].number());
  Multiply(work, Data<float>(result), Batched(call[1].tensor()),
           Transposed(Batched(call[2].tensor())), epilogue);
}

// ([..., K], weight [N, K] or [K], bias?)
void Linear(Work& work) {
  const Tensor result = work.Write(PTERUN_FLOAT32), weight = Batched(work.call[1].tensor());
  const Tensor* bias = work.call[2].optional_tensor();
  const Epilogue epilogue = bias ? Adding(work, *bias, 1, result, weight.sizes[1]) : Epilogue{};
  Multiply(work, Data<float>(result), ReadAsRows(work, work.call[0].tensor()), weight, epilogue);
}

void FusedLinear(Work& work) {
  const Tensor &input = work.call[0].tensor(), &weight = work.call[1].tensor();
  RequireRank(weight, 2, "the weight");
  Dims sizes = Sizes(input);
  if (input.rank < 1 || sizes[input.rank - 1] != weight.sizes[1]) {
    Fail("cannot multiply shape ", sizes, " by shape ", Dims{weight.sizes[1], weight.sizes[0]});
  }
  sizes[input.rank - 1] = weight.sizes[0];
  const FusedResult result(work, 2, sizes);
  Multiply(work, result.data(), ReadAsRows(work, input), Batched(weight), result.epilogue);
  result.Finish(work);
}

constexpr Implementation kOperators[] = {
    Standard("aten::addmm.out", AddProduct, IsSummedInFloat32),
    Standard("aten::bmm.out", MatrixProduct, IsSummedInFloat32),
    Standard("aten::linear.out", Linear, IsSummedInFloat32),
    Standard("aten::mm.out", MatrixProduct, IsSummedInFloat32),
    Own(fused::kLinear, FusedLinear),
};

}  // namespace

Family matmul_operators() { return kOperators; }

}  // namespace pterun::cuda
