// cuBLASLt is column-major, so it computes the transpose of a result: D = op(b) op(a), which is
// columns x rows. A bias then has one number for each of D's rows, as it wants.

#include "runtime/backends/cuda/engines/cublas.h"

#include <cublasLt.h>

#include <atomic>
#include <map>
#include <memory>

#include "runtime/backends/cuda/cublas_library.h"

namespace pterun::cuda {
namespace {

using products::Matrix;

#define PTERUN_CUBLAS_FUNCTIONS(X) \
  X(Create)                        \
  X(GetStatusName)                 \
  X(Matmul)                        \
  X(MatmulAlgoGetHeuristic)        \
  X(MatmulDescCreate)              \
  X(MatmulDescDestroy)             \
  X(MatmulDescSetAttribute)        \
  X(MatmulPreferenceCreate)        \
  X(MatmulPreferenceDestroy)       \
  X(MatmulPreferenceSetAttribute)  \
  X(MatrixLayoutCreate)            \
  X(MatrixLayoutDestroy)           \
  X(MatrixLayoutSetAttribute)

// The library, with a handle for one GPU that any thread may use. It lasts as long as the process,
// because destroying a handle waits for the whole GPU, which would end another stream's recording.
struct Library {
#define PTERUN_MEMBER(name) decltype(&cublasLt##name) name;
  PTERUN_CUBLAS_FUNCTIONS(PTERUN_MEMBER)
#undef PTERUN_MEMBER
  const Gpu* gpu;
  cublasLtHandle_t handle;
  const Library* next;

  void Check(cublasStatus_t status, const char* what) const {
    if (status != CUBLAS_STATUS_SUCCESS)
      Fail("cuBLASLt cannot ", what, ": ", GetStatusName(status));
  }
};

constinit std::atomic<const Library*> libraries{nullptr};

// Null if there is none, or if it cannot use the GPU.
const Library* OpenLibrary(const Gpu& gpu) {
  auto library = std::make_unique<Library>();
  try {
    const SharedLibrary file = OpenCublasLt();
#define PTERUN_BIND(name) file.Bind(library->name, "cublasLt" #name);
    PTERUN_CUBLAS_FUNCTIONS(PTERUN_BIND)
#undef PTERUN_BIND
  } catch (const Error&) {
    return nullptr;
  }
  for (const Library* known = libraries.load(); known; known = known->next) {
    if (known->gpu == &gpu && known->Create == library->Create) return known;
  }
  if (library->Create(&library->handle) != CUBLAS_STATUS_SUCCESS) return nullptr;
  library->gpu = &gpu;
  while (!libraries.compare_exchange_weak(library->next, library.get())) {
  }
  return library.release();
}

#undef PTERUN_CUBLAS_FUNCTIONS

// A batch of column-major matrices.
struct Layout {
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t batch_stride;
  uint32_t alignment;  // In bytes, of the start of every column.

  auto operator<=>(const Layout&) const = default;
};

// No kernel gains from more than 16 bytes, so a shape's choice does not change with its addresses.
uint32_t AlignmentOf(const void* data, int64_t element_bytes, int64_t strides) {
  const uint64_t bits = reinterpret_cast<uintptr_t>(data) | strides * element_bytes | 16;
  return uint32_t(bits & -bits);
}

// Nothing unless one axis is dense and the other does not overlap it.
std::optional<Layout> LayoutOf(const Matrix& matrix, int64_t lines, int64_t depth) {
  Layout layout{depth, lines, matrix.line_stride, matrix.batch_stride, 0};
  if (matrix.depth_stride != 1) {
    if (matrix.line_stride != 1) return std::nullopt;
    layout = {lines, depth, matrix.depth_stride, matrix.batch_stride, 0};
  }
  if (layout.leading < layout.rows || layout.leading > INT32_MAX) return std::nullopt;
  layout.alignment =
      AlignmentOf(matrix.data, matrix.is_bfloat16 ? 2 : 4, layout.leading | layout.batch_stride);
  return layout;
}

// All that the choice of a kernel depends on. The residual is C, and is laid out like D.
struct Problem {
  Layout left;
  Layout right;
  Layout result;
  int32_t batches;
  int32_t left_operation;
  int32_t right_operation;
  bool is_bfloat16;
  bool has_bias;

  auto operator<=>(const Problem&) const = default;
};

template <typename Descriptor>
using Owned = std::unique_ptr<Descriptor, cublasStatus_t (*)(Descriptor*)>;

// A problem's descriptors, and the kernel that the library's heuristic chose for it.
class Choice {
 public:
  Choice(const Library& library, const Problem& problem, const float* bias, uint64_t workspace)
      : library_(library),
        left_(Describe(problem.left, problem.batches, problem.is_bfloat16)),
        right_(Describe(problem.right, problem.batches, problem.is_bfloat16)),
        result_(Describe(problem.result, problem.batches, false)),
        operation_(NewOperation()) {
    Set(CUBLASLT_MATMUL_DESC_TRANSA, problem.left_operation);
    Set(CUBLASLT_MATMUL_DESC_TRANSB, problem.right_operation);
    if (bias) {
      Set(CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t{CUBLASLT_EPILOGUE_BIAS});
      Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    }
    AskHeuristic(problem, workspace);
  }

  bool Run(Stream& stream, const products::MatrixProduct& product,
           const CublasWorkspace& workspace) {
    if (!algorithm_) return false;
    const Epilogue& epilogue = product.c.epilogue;
    if (epilogue.bias) Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, epilogue.bias);
    const float alpha = 1, beta = epilogue.residual ? epilogue.beta : 0;
    const cublasStatus_t status = library_.Matmul(
        library_.handle, operation_.get(), &alpha, product.b.data, left_.get(), product.a.data,
        right_.get(), &beta, epilogue.residual ? epilogue.residual : product.c.data, result_.get(),
        product.c.data, result_.get(), &*algorithm_, workspace.data, workspace.bytes,
        static_cast<cudaStream_t>(stream.handle()));
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) {
      algorithm_.reset();
      return false;
    }
    library_.Check(status, "multiply");
    return true;
  }

 private:
  Owned<cublasLtMatrixLayoutOpaque_t> Describe(const Layout& layout, int32_t batches,
                                               bool is_bfloat16) const {
    cublasLtMatrixLayout_t made;
    library_.Check(library_.MatrixLayoutCreate(&made, is_bfloat16 ? CUDA_R_16BF : CUDA_R_32F,
                                               layout.rows, layout.columns, layout.leading),
                   "describe a matrix");
    Owned<cublasLtMatrixLayoutOpaque_t> owned(made, library_.MatrixLayoutDestroy);
    const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
      library_.Check(library_.MatrixLayoutSetAttribute(made, attribute, &value, sizeof(value)),
                     "describe a batch");
    };
    if (batches > 1) {
      set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, batches);
      set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, layout.batch_stride);
    }
    return owned;
  }

  Owned<cublasLtMatmulDescOpaque_t> NewOperation() const {
    cublasLtMatmulDesc_t made;
    library_.Check(library_.MatmulDescCreate(&made, CUBLAS_COMPUTE_32F, CUDA_R_32F),
                   "describe a product");
    return {made, library_.MatmulDescDestroy};
  }

  template <typename T>
  void Set(cublasLtMatmulDescAttributes_t attribute, T value) {
    library_.Check(
        library_.MatmulDescSetAttribute(operation_.get(), attribute, &value, sizeof(value)),
        "describe a product");
  }

  void AskHeuristic(const Problem& problem, uint64_t workspace) {
    cublasLtMatmulPreference_t preference;
    library_.Check(library_.MatmulPreferenceCreate(&preference), "describe a search");
    const Owned<cublasLtMatmulPreferenceOpaque_t> owned(preference,
                                                        library_.MatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      library_.Check(
          library_.MatmulPreferenceSetAttribute(preference, attribute, &value, sizeof(value)),
          "describe a search");
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.left.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.right.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.result.alignment);
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.result.alignment);
    // The environment could otherwise turn on TF32 or emulation, which both use tensor cores.
    if (!problem.is_bfloat16) {
      prefer(CUBLASLT_MATMUL_PREF_IMPL_MASK,
             ~uint64_t{CUBLASLT_NUMERICAL_IMPL_FLAGS_TENSOR_OP_MASK});
    }
    cublasLtMatmulHeuristicResult_t best{};
    int count = 0;
    const cublasStatus_t status = library_.MatmulAlgoGetHeuristic(
        library_.handle, operation_.get(), left_.get(), right_.get(), result_.get(), result_.get(),
        preference, 1, &best, &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return;
    library_.Check(status, "choose a kernel");
    if (count == 1 && best.state == CUBLAS_STATUS_SUCCESS) algorithm_ = best.algo;
  }

  const Library& library_;
  const Owned<cublasLtMatrixLayoutOpaque_t> left_, right_, result_;
  const Owned<cublasLtMatmulDescOpaque_t> operation_;
  std::optional<cublasLtMatmulAlgo_t> algorithm_;
};

// One thread at a time uses a stream, so its choices need no lock.
struct StreamState : Stream::Attachment {
  static constexpr size_t kMaxChoices = 1024;

  bool has_looked = false;
  const Library* library = nullptr;
  std::map<Problem, Choice> choices;
};

}  // namespace

// NVIDIA advises 32 MiB from sm_90 on. A small result has no use for that many partial sums.
CublasWorkspace::CublasWorkspace(Work& work, const products::Result& c)
    : bytes(std::min<int64_t>((1 << 20) + 32 * int64_t{c.batches} * c.rows * c.columns, 32 << 20)),
      data(work.Take<std::byte>(bytes)) {}

bool HasCublas(Stream& stream) {
  StreamState& state = stream.State<StreamState>();
  // Making a handle allocates, which a recording does not allow.
  if (!state.has_looked && !stream.is_recording()) {
    state.library = OpenLibrary(stream.gpu());
    state.has_looked = true;
  }
  return state.library;
}

bool MultiplyWithCublas(Stream& stream, const products::MatrixProduct& product,
                        const CublasWorkspace& workspace) {
  const auto& [a, b, c] = product;
  const std::optional<Layout> left = LayoutOf(b, c.columns, c.depth);
  const std::optional<Layout> right = LayoutOf(a, c.rows, c.depth);
  if (!left || !right || !HasCublas(stream)) return false;
  const uint32_t alignment =
      std::min(AlignmentOf(c.data, 4, c.columns), AlignmentOf(c.epilogue.residual, 4, 0));
  const Problem problem{.left = *left,
                        .right = *right,
                        .result = {c.columns, c.rows, c.columns, c.batch_stride, alignment},
                        .batches = c.batches,
                        .left_operation = b.depth_stride == 1 ? CUBLAS_OP_T : CUBLAS_OP_N,
                        .right_operation = a.depth_stride == 1 ? CUBLAS_OP_N : CUBLAS_OP_T,
                        .is_bfloat16 = b.is_bfloat16,
                        .has_bias = c.epilogue.bias != nullptr};
  StreamState& state = stream.State<StreamState>();
  if (state.choices.size() >= StreamState::kMaxChoices) state.choices.clear();
  const auto [found, is_new] =
      state.choices.try_emplace(problem, *state.library, problem, c.epilogue.bias, workspace.bytes);
  return found->second.Run(stream, product, workspace);
}

}  // namespace pterun::cuda
