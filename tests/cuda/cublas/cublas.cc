// A cuBLASLt for the test driver. It computes as NVIDIA's documentation describes, refuses what
// that refuses, and takes every liberty that its caller leaves it: its kernels need all the
// alignment and workspace that were promised, and multiply float32 as TF32 unless tensor cores are
// ruled out.

#pragma GCC visibility push(default)
#include <cublasLt.h>
#pragma GCC visibility pop
#include <cuda.h>
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdio>
#include <cstring>
#include <deque>
#include <mutex>
#include <vector>

struct cublasLtContext {
  CUcontext context;
};

// Tests read and set these.
#pragma GCC visibility push(default)
extern "C" {
std::atomic<int64_t> test_cublas_products, test_cublas_searches, test_cublas_mistakes;
std::atomic<int64_t> test_cublas_descriptors;  // That are alive.
std::atomic<int64_t> test_cublas_has_no_kernels;
}
#pragma GCC visibility pop

namespace {

#define DRIVER(function) \
  reinterpret_cast<decltype(&function)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), #function))

struct Refusal {
  const char* reason;
  cublasStatus_t status;
};

void Require(bool condition, const char* reason,
             cublasStatus_t status = CUBLAS_STATUS_INVALID_VALUE) {
  if (!condition) throw Refusal{reason, status};
}

template <typename Body>
cublasStatus_t Checked(const Body& body) {
  try {
    body();
    return CUBLAS_STATUS_SUCCESS;
  } catch (const Refusal& refusal) {
    ++test_cublas_mistakes;
    std::fprintf(stderr, "cuBLASLt: %s\n", refusal.reason);
    return refusal.status;
  }
}

struct Layout {
  cudaDataType type;
  int64_t rows, columns, leading;
  int32_t batches = 1;
  int64_t batch_stride = 0;

  bool operator==(const Layout&) const = default;
  int64_t element_bytes() const { return type == CUDA_R_32F ? 4 : 2; }
  int64_t At(int64_t batch, int64_t row, int64_t column) const {
    return batch * batch_stride + column * leading + row;
  }
};

struct Operation {
  int32_t transposes[2] = {CUBLAS_OP_N, CUBLAS_OP_N};
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const float* bias = nullptr;
};

// With the header's defaults. An algorithm is a copy of the one that it was found by.
struct Preference {
  uint64_t workspace = 0;
  uint32_t alignments[4] = {256, 256, 256, 256};
  uint64_t implementations = ~uint64_t{0};
};

struct Algorithm {
  Preference needs;
  int64_t rows, columns, depth;
  uint32_t epilogue;
  uint32_t bias_alignment;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

template <typename T, typename Handle>
T& Contents(Handle handle) {
  Require(handle, "a descriptor is NULL");
  return *reinterpret_cast<T*>(handle);
}

template <typename T, typename Handle>
void Create(Handle* handle, const T& contents) {
  *handle = reinterpret_cast<Handle>(new T(contents));
  ++test_cublas_descriptors;
}

template <typename T, typename Handle>
cublasStatus_t Destroy(Handle handle) {
  return Checked([&] {
    delete &Contents<T>(handle);
    --test_cublas_descriptors;
  });
}

template <typename T>
void Assign(T& attribute, const void* value, size_t bytes) {
  Require(value && bytes == sizeof(T), "an attribute has another size");
  std::memcpy(&attribute, value, bytes);
}

uint32_t AlignmentOf(uint64_t address) { return 1u << std::countr_zero(address | 256); }
uint32_t AlignmentOf(const void* data) { return AlignmentOf(reinterpret_cast<uintptr_t>(data)); }

CUcontext CurrentContext() {
  CUcontext context = nullptr;
  DRIVER(cuCtxGetCurrent)(&context);
  Require(context, "no context is current", CUBLAS_STATUS_NOT_INITIALIZED);
  return context;
}

// D = alpha op(A) op(B) + beta C + bias, of matrices A to D.
struct Product {
  Product(cublasLtHandle_t handle, cublasLtMatmulDesc_t description, cublasLtMatrixLayout_t a,
          cublasLtMatrixLayout_t b, cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d)
      : operation(Contents<Operation>(description)),
        layouts{Contents<Layout>(a), Contents<Layout>(b), Contents<Layout>(c),
                Contents<Layout>(d)} {
    Require(handle && handle->context == CurrentContext(), "the handle is of another GPU");
    const auto& [left, right, addend, result] = layouts;
    for (const Layout& layout : layouts) {
      Require(layout.rows > 0 && layout.columns > 0, "a matrix is empty");
      Require(std::max({layout.rows, layout.columns, layout.leading}) <= INT32_MAX,
              "a size does not fit 32 bits");
      Require(layout.leading >= layout.rows, "a matrix's columns overlap");
      Require(layout.batches == result.batches && layout.batches > 0, "the batch counts differ");
    }
    Require(left.type == right.type && (left.type == CUDA_R_32F || left.type == CUDA_R_16BF) &&
                result.type == CUDA_R_32F,
            "no kernel has these types", CUBLAS_STATUS_NOT_SUPPORTED);
    Require(addend.type == result.type && addend.rows == result.rows &&
                addend.columns == result.columns,
            "C is not like D");
    Require(result.batches == 1 || result.batch_stride >= result.leading * result.columns,
            "the matrices of D overlap");
    Require(result.rows == (IsTransposed(0) ? left.columns : left.rows) &&
                result.columns == (IsTransposed(1) ? right.rows : right.columns) &&
                depth() == (IsTransposed(1) ? right.columns : right.rows),
            "the shapes do not fit");
    Require(operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT ||
                (operation.epilogue == CUBLASLT_EPILOGUE_BIAS && operation.bias),
            "the epilogue is not exact, or lacks its bias", CUBLAS_STATUS_NOT_SUPPORTED);
  }

  bool IsTransposed(int i) const { return operation.transposes[i] != CUBLAS_OP_N; }
  int64_t depth() const { return IsTransposed(0) ? layouts[0].rows : layouts[0].columns; }

  // The rows of op(A), or the columns of op(B).
  std::vector<float> Lines(int i, int64_t batch, int64_t lines) const {
    std::vector<float> values;
    for (int64_t line = 0; line < lines; ++line) {
      for (int64_t k = 0; k < depth(); ++k) {
        const int64_t at = IsTransposed(i) == (i == 0) ? layouts[i].At(batch, k, line)
                                                       : layouts[i].At(batch, line, k);
        const uint32_t bits = layouts[i].type == CUDA_R_16BF
                                  ? uint32_t{static_cast<const uint16_t*>(inputs[i])[at]} << 16
                                  : static_cast<const uint32_t*>(inputs[i])[at];
        values.push_back(std::bit_cast<float>(uses_tf32 ? bits & ~0x1fffu : bits));
      }
    }
    return values;
  }

  void Run() const {
    std::memset(workspace, 0xff, workspace_bytes);
    const Layout& result = layouts[3];
    const int64_t count = depth();
    for (int64_t batch = 0; batch < result.batches; ++batch) {
      const auto a = Lines(0, batch, result.rows), b = Lines(1, batch, result.columns);
      for (int64_t column = 0; column < result.columns; ++column) {
        for (int64_t row = 0; row < result.rows; ++row) {
          float sum = 0;
          for (int64_t k = 0; k < count; ++k) sum += a[row * count + k] * b[column * count + k];
          sum *= alpha;
          const auto* const addend = static_cast<const float*>(inputs[2]);
          if (beta != 0) sum += beta * addend[layouts[2].At(batch, row, column)];
          if (operation.epilogue == CUBLASLT_EPILOGUE_BIAS) sum += operation.bias[row];
          output[result.At(batch, row, column)] = sum;
        }
      }
    }
  }

  Operation operation;
  Layout layouts[4];
  const void* inputs[3] = {};
  float* output = nullptr;
  float alpha = 0, beta = 0;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
  bool uses_tf32 = false;
};

// A graph may run one at any later time.
std::mutex launched_mutex;
auto& launched = *new std::deque<Product>;

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return Checked([&] { *handle = new cublasLtContext{CurrentContext()}; });
}

const char* cublasLtGetStatusName(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED ? "CUBLAS_STATUS_NOT_SUPPORTED" : "another status";
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  return Checked([&] { Create(layout, Layout{type, int64_t(rows), int64_t(columns), leading}); });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return Destroy<Layout>(layout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute,
                                                const void* value, size_t bytes) {
  return Checked([&] {
    Layout& layout = Contents<Layout>(handle);
    if (attribute == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
      return Assign(layout.batches, value, bytes);
    Require(attribute == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, "an attribute is unknown");
    Assign(layout.batch_stride, value, bytes);
  });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* description,
                                        cublasComputeType_t compute_type, cudaDataType scale_type) {
  return Checked([&] {
    Require(compute_type == CUBLAS_COMPUTE_32F && scale_type == CUDA_R_32F,
            "the sums are not float32");
    Create(description, Operation{});
  });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t description) {
  return Destroy<Operation>(description);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  return Checked([&] {
    Operation& operation = Contents<Operation>(handle);
    switch (attribute) {
      case CUBLASLT_MATMUL_DESC_TRANSA: return Assign(operation.transposes[0], value, bytes);
      case CUBLASLT_MATMUL_DESC_TRANSB: return Assign(operation.transposes[1], value, bytes);
      case CUBLASLT_MATMUL_DESC_EPILOGUE: return Assign(operation.epilogue, value, bytes);
      case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return Assign(operation.bias, value, bytes);
      default: Require(false, "an attribute is unknown");
    }
  });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return Checked([&] { Create(preference, Preference{}); });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return Destroy<Preference>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, size_t bytes) {
  return Checked([&] {
    auto& [workspace, alignments, implementations] = Contents<Preference>(handle);
    switch (attribute) {
      case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return Assign(workspace, value, bytes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return Assign(alignments[0], value, bytes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return Assign(alignments[1], value, bytes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return Assign(alignments[2], value, bytes);
      case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return Assign(alignments[3], value, bytes);
      case CUBLASLT_MATMUL_PREF_IMPL_MASK: return Assign(implementations, value, bytes);
      default: Require(false, "an attribute is unknown");
    }
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* count) {
  ++test_cublas_searches;
  const cublasStatus_t status = Checked([&] {
    const Product product(handle, description, a, b, c, d);
    Require(wanted > 0 && results && count, "no result is asked for");
    const Algorithm algorithm{
        Contents<Preference>(preference), product.layouts[3].rows,
        product.layouts[3].columns,       product.depth(),
        product.operation.epilogue,       std::min(AlignmentOf(product.operation.bias), 16u)};
    results[0] = {};
    std::memcpy(&results[0].algo, &algorithm, sizeof(algorithm));
    results[0].workspaceSize = algorithm.needs.workspace;
    *count = !test_cublas_has_no_kernels;
  });
  return status == CUBLAS_STATUS_SUCCESS && *count == 0 ? CUBLAS_STATUS_NOT_SUPPORTED : status;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* chosen,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  return Checked([&] {
    Product product(handle, description, a_layout, b_layout, c_layout, d_layout);
    Require(alpha && beta && a && b && c && d && chosen && stream, "an argument is NULL");
    Algorithm algorithm;
    std::memcpy(static_cast<void*>(&algorithm), chosen, sizeof(algorithm));
    const auto& layouts = product.layouts;
    Require(algorithm.rows == layouts[3].rows && algorithm.columns == layouts[3].columns &&
                algorithm.depth == product.depth() &&
                algorithm.epilogue == product.operation.epilogue,
            "the algorithm was chosen for another product");
    Require(c != d || layouts[2] == layouts[3], "C is D, but is laid out otherwise");
    Require(AlignmentOf(workspace) == 256 && workspace_bytes >= algorithm.needs.workspace,
            "the workspace is misaligned or too small");
    const void* const matrices[] = {a, b, c, d};
    for (int i = 0; i < 4; ++i) {
      Require(AlignmentOf(matrices[i]) >= algorithm.needs.alignments[i],
              "a matrix is less aligned than was promised");
    }
    Require(AlignmentOf(product.operation.bias) >= algorithm.bias_alignment,
            "the bias is less aligned than in the search");

    std::copy_n(matrices, 3, product.inputs);
    product.output = static_cast<float*>(d);
    product.alpha = *static_cast<const float*>(alpha);
    product.beta = *static_cast<const float*>(beta);
    product.workspace = workspace;
    product.workspace_bytes = algorithm.needs.workspace;
    product.uses_tf32 = layouts[0].type == CUDA_R_32F &&
                        (algorithm.needs.implementations & CUBLASLT_NUMERICAL_IMPL_FLAGS_HMMA);
    const auto run = [](void* product) {
      static_cast<const Product*>(product)->Run();
      ++test_cublas_products;
    };
    std::unique_lock lock(launched_mutex);
    Product& kept = launched.emplace_back(product);
    lock.unlock();
    Require(DRIVER(cuLaunchHostFunc)(stream, run, &kept) == CUDA_SUCCESS, "the launch failed",
            CUBLAS_STATUS_EXECUTION_FAILED);
  });
}
