#include "runtime/backends/cuda/engines/products.h"

#include "runtime/backends/cuda/engines/cublas.h"

namespace pterun::cuda {

using namespace products;

namespace {

// Estimates in cycles of one multiprocessor, from the counts of instructions.
struct TileCost {
  int width;
  int64_t step;
  int64_t overhead;
};
constexpr TileCost kTileCosts[] = {{32, 900, 1000}, {64, 1500, 1500}, {128, 2600, 4000}};
constexpr int64_t kLaunchCycles = 4000;

int64_t Count(const Result& c) { return int64_t{c.batches} * c.rows * c.columns; }

double MultiplicationsEach(const Gpu& gpu, const Result& c) {
  return double(Count(c)) * c.depth / gpu.multiprocessors();
}

bool HasFewRows(const Result& c) { return c.rows <= 2 * kFewRows; }

// cuBLASLt's own activations are not used: its ReLU need not keep a NaN, and its GELU is the
// approximate one.
bool CublasFinishes(const Epilogue& epilogue) {
  return epilogue.alpha == 1 && !epilogue.factors && IsAligned(epilogue.bias, 16) &&
         epilogue.min == -INFINITY && epilogue.max == INFINITY &&
         epilogue.activation == Activation::kNone;
}

// Returns whether it did the product. `a` is the tensor of `product.a`.
bool TryCublas(Work& work, MatrixProduct product, const Tensor& a) {
  const bool is_bfloat16 = product.b.is_bfloat16;
  if (!SuitsCublas(work.gpu(), product.c, is_bfloat16)) return false;
  const DType dtype = is_bfloat16 ? PTERUN_BFLOAT16 : PTERUN_FLOAT32;
  const Tensor converted = a.dtype == dtype ? a : work.Temporary(dtype, Sizes(a));
  const CublasWorkspace workspace(work, product.c);
  if (work.is_planning()) return false;

  const Result c = product.c;
  const bool finishes = CublasFinishes(c.epilogue);
  // One more launch takes about as long as the smallest of these products.
  if (!finishes && !is_bfloat16 && MultiplicationsEach(work.gpu(), c) < 0x1p20) return false;
  if (!HasCublas(work.stream())) return false;
  if (a.dtype != dtype) work.Copy(converted, a);
  product.a = MatrixOf(converted);
  if (!finishes) product.c.epilogue = {};
  if (!MultiplyWithCublas(work.stream(), product, workspace)) return false;
  if (!finishes) FinishInPlace(work, c);
  return true;
}

}  // namespace

int32_t CheckedCount(int64_t count) {
  // The kernels step past the end by less than the difference.
  constexpr int64_t kMost = INT32_MAX - (1 << 20);
  if (count > kMost) Unsupported("on a GPU, a product with ", count, " positions along one axis");
  return int32_t(count);
}

Result DenseResult(float* data, int64_t batches, int64_t rows, int64_t columns, int64_t depth,
                   const Epilogue& epilogue) {
  return {.data = data,
          .batches = CheckedCount(batches),
          .rows = CheckedCount(rows),
          .columns = CheckedCount(columns),
          .depth = CheckedCount(depth),
          .batch_stride = rows * columns,
          .row_stride = columns,
          .batch_channels = 0,
          .epilogue = epilogue,
          .partials = nullptr,
          .splits = 1,
          .split_depth = int32_t(depth)};
}

Matrix MatrixOf(const Tensor& tensor) {
  const int64_t depth = tensor.sizes[2];
  // The stride of an axis of size 1 is arbitrary.
  Matrix matrix{.data = tensor.data,
                .batch_stride = tensor.sizes[0] > 1 ? tensor.strides[0] : 0,
                .line_stride = tensor.sizes[1] > 1 ? tensor.strides[1] : depth,
                .depth_stride = depth > 1 ? tensor.strides[2] : 1,
                .is_bfloat16 = tensor.dtype == PTERUN_BFLOAT16,
                .has_quads = false};
  matrix.has_quads = matrix.depth_stride == 1 &&
                     (depth | matrix.line_stride | matrix.batch_stride) % 4 == 0 &&
                     IsAligned(tensor.data, 4 * ElementSize(tensor.dtype));
  return matrix;
}

Tensor ReadAsRows(Work& work, const Tensor& tensor) {
  const int last = tensor.rank - 1;
  int64_t rows = 1, stride = 0;
  for (int axis = last - 1; axis >= 0; --axis) {
    if (tensor.sizes[axis] == 1) continue;
    if (rows == 1) stride = tensor.strides[axis];
    if (tensor.strides[axis] != rows * stride && Numel(tensor) > 0) {
      return ReadAsRows(work, work.Read(tensor, PTERUN_FLOAT32));
    }
    rows *= tensor.sizes[axis];
  }
  return StridedTensor(tensor.data, tensor.dtype, Dims{1, rows, tensor.sizes[last]},
                       Dims{0, stride, tensor.strides[last]});
}

void Multiply(Work& work, float* result, Tensor a, Tensor b, const Epilogue& epilogue) {
  if (a.sizes[0] == 0 || a.sizes[1] == 0 || b.sizes[1] == 0) return;
  const Result c = DenseResult(result, a.sizes[0], a.sizes[1], b.sizes[1], a.sizes[2], epilogue);
  if (a.dtype != PTERUN_BFLOAT16 || HasFewRows(c)) a = work.ReadStrided(a, PTERUN_FLOAT32);
  if (b.dtype != PTERUN_BFLOAT16) b = work.ReadStrided(b, PTERUN_FLOAT32);
  const MatrixProduct product{MatrixOf(a), MatrixOf(b), c};
  const Tiling tiling(work, c);
  if (HasFewRows(c) && c.depth >= 64 && product.a.has_quads && product.b.has_quads) {
    const int64_t warps = int64_t{c.batches} * c.columns;
    work.Launch(kMultiplyFewRows,
                {CeilDiv(warps, kMultiplyFewRows.threads / kWarp), CeilDiv(c.rows, kFewRows)},
                product);
  } else if (!TryCublas(work, product, a)) {
    tiling.Launch(work, product);
  }
}

Tiling::Tiling(Work& work, const Result& c, int max_width) {
  const int64_t multiprocessors = work.gpu().multiprocessors();
  double least = INFINITY;
  for (const auto& [width, step, overhead] : kTileCosts) {
    if (width > max_width) break;
    const int64_t tiles = c.batches * CeilDiv(c.rows, width) * CeilDiv(c.columns, width);
    const int64_t steps = std::max<int64_t>(CeilDiv(c.depth, StepOfTile(width)), 1);
    const int64_t most = std::clamp<int64_t>(2 * multiprocessors / tiles, 1, steps);
    for (int64_t wanted = 1; wanted <= most; wanted += 1 + wanted / 8) {
      const int64_t each = CeilDiv(steps, wanted), splits = CeilDiv(steps, each);
      double cycles = double(CeilDiv(tiles * splits, multiprocessors)) * (each * step + overhead);
      // A multiprocessor writes and reads about two partial sums in a cycle.
      if (splits > 1) cycles += kLaunchCycles + double(splits * Count(c)) / (2 * multiprocessors);
      if (cycles >= least) continue;
      least = cycles;
      width_ = width;
      tiles_ = tiles;
      splits_ = int32_t(splits);
      split_depth_ = int32_t(each * StepOfTile(width));
    }
  }
  if (splits_ > 1) partials_ = work.Take<float>(splits_ * Count(c));
}

Grid Tiling::Apply(Result& c) const {
  c.partials = partials_;
  c.splits = splits_;
  c.split_depth = split_depth_;
  return {tiles_, splits_};
}

void Tiling::Launch(Work& work, MatrixProduct product) const {
  const Grid grid = Apply(product.c);
  work.Launch(width_ == 32   ? kMultiply32
              : width_ == 64 ? kMultiply64
                             : kMultiply128,
              grid, product);
  if (splits_ > 1)
    work.Launch(kFinishProduct, GridFor(kFinishProduct, Count(product.c)), product.c);
}

void Tiling::Launch(Work& work, Convolution product) const {
  const Grid grid = Apply(product.c);
  work.Launch(width_ == 32   ? kConvolve32
              : width_ == 64 ? kConvolve64
                             : kConvolve128,
              grid, product);
  if (splits_ == 1) return;
  work.Launch(kFinishConvolution, GridFor(kFinishConvolution, Count(product.c)), product);
}

void Tiling::Launch(Work& work, QuantizedProduct product) const {
  const Grid grid = Apply(product.c);
  work.Launch(width_ == 32 ? kMultiplyQuantized32 : kMultiplyQuantized64, grid, product);
  if (splits_ > 1)
    work.Launch(kFinishProduct, GridFor(kFinishProduct, Count(product.c)), product.c);
}

bool SuitsCublas(const Gpu& gpu, const Result& c, bool is_bfloat16) {
  if (HasFewRows(c)) return false;
  if (!is_bfloat16) return MultiplicationsEach(gpu, c) >= 0x1p19;
  // Tensor cores have bfloat16 from sm_80 on, and want lines of whole 16-byte words.
  return gpu.sm() >= 80 && c.depth % 8 == 0 && MultiplicationsEach(gpu, c) >= 0x1p18;
}

void FinishInPlace(Work& work, Result c) {
  c.partials = c.data;
  work.Launch(kFinishProduct, GridFor(kFinishProduct, Count(c)), c);
}

void FinishInPlace(Work& work, Convolution product) {
  product.c.partials = product.c.data;
  work.Launch(kFinishConvolution, GridFor(kFinishConvolution, Count(product.c)), product);
}

}  // namespace pterun::cuda
