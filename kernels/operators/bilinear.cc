// Sums of products of three tensors, as nn.Bilinear's.

#include "kernels/core/operator.h"
#include "kernels/engines/gemm.h"
#include "kernels/engines/plain_product.h"
#include "kernels/engines/summing.h"
#include "runtime/support/parallel.h"
#include "runtime/toolkit/shapes.h"

namespace pterun {
namespace {

// [rows, K] by [K, N], all dense.
class Projection {
 public:
  Projection(Workspace& space, const Tensor& weight)
      : layout_(1, 1, weight.sizes[0], weight.sizes[1]) {
    if (weight.dtype != PTERUN_FLOAT32) {
      const Dims sizes{1, layout_.depth, layout_.columns};
      plain_ = DenseTensor(weight.data, weight.dtype, sizes);
      return;
    }
    packed_ = space.Take<float>(layout_.words());
    if (!space.is_planning())
      layout_.Pack(packed_, {Data<float>(weight), 0, 0, layout_.columns, 1});
  }

  template <typename T>
  void Run(T* to, T* from, int64_t rows) const {
    const int64_t depth = layout_.depth, columns = layout_.columns;
    if constexpr (std::same_as<T, float>) {
      Multiply({.layout = layout_,
                .b = packed_,
                .rows = rows,
                .a = from,
                .a_stride = depth,
                .c = to,
                .c_stride = columns});
    } else {
      MultiplyPlain(DenseTensor(to, kDTypeOf<T>, Dims{1, rows, columns}),
                    DenseTensor(from, kDTypeOf<T>, Dims{1, rows, depth}), plain_);
    }
  }

 private:
  const PackedLayout layout_;
  float* packed_ = nullptr;  // For float32.
  Tensor plain_{};           // For the rest.
};

// ([N, I], weight [O, I, J], [N, J], the axes that each of the three lacks, those to sum, _)
//   -> [N, O]
void Trilinear(Workspace& space) {
  constexpr int64_t kBandElements = 1 << 17, kFewestRows = 48;
  const Call& call = space.call;
  const Tensor &left = call[0].tensor(), &weight = call[1].tensor(), &right = call[2].tensor();
  if (call[3].dims() != Dims{1, 3} || call[4].dims() != Dims{0} || call[5].dims() != Dims{1, 2} ||
      call[6].dims() != Dims{2, 3}) {
    Unsupported("a product of three tensors that is not a bilinear layer's");
  }
  RequireSameDType(left, weight);
  RequireRank(left, 2, "the first input");
  RequireRank(weight, 3, "the weight");
  const int64_t rows = left.sizes[0], outputs = weight.sizes[0];
  const int64_t depth = weight.sizes[1], width = weight.sizes[2];
  RequireShape(left, {rows, depth}, "the first input");
  RequireShape(right, {rows, width}, "the second input");
  const DType working = ProductWorkingType(left, right);
  const Tensor result = space.Write(left.dtype, working, Dims{rows, outputs});
  if (Numel(result) == 0 || Numel(weight) == 0) {
    if (!space.is_planning()) FillWithZeros(result);
    return;
  }
  const Tensor a = space.Read(left, working), b = space.Read(right, working);
  const int64_t columns = outputs * width;
  // The first input goes first, as in PyTorch. The order decides where infinities cancel.
  const Tensor turned = space.Read(weight, working, Dims{1, 0, 2});
  const Projection projection(space, DenseTensor(turned.data, working, Dims{depth, columns}));
  const int64_t band = std::min(rows, std::max(kBandElements / columns, kFewestRows));
  const Tensor products = space.Temporary(working, Dims{band, columns});
  if (space.is_planning()) return;
  WithNumberType(working, [&]<typename T>(T) {
    for (int64_t first = 0; first < rows; first += band) {
      const int64_t count = std::min(band, rows - first);
      projection.Run(Data<T>(products), Data<T>(a) + first * depth, count);
      ParallelRanges(count * outputs, width, [&](int64_t begin, int64_t end) {
        for (int64_t at = begin; at < end; ++at) {
          const T *x = Data<T>(b) + (first + at / outputs) * width,
                  *y = Data<T>(products) + at * width;
          Data<T>(result)[first * outputs + at] =
              SumOf<T>(width, [=](int64_t i) { return Times(x[i], y[i]); });
        }
      });
    }
  });
}

constexpr Definition kOperators[] = {Declare<Trilinear>("aten::_trilinear.out")};

}  // namespace

OperatorFamily bilinear_operators() { return kOperators; }

}  // namespace pterun
