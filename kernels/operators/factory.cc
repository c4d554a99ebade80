// Operators that make a tensor from numbers.

#include <cmath>

#include "kernels/core/convert.h"
#include "kernels/core/operator.h"
#include "runtime/support/parallel.h"

namespace pterun {
namespace {

struct Full {
  Call call;

  void Infer() const { call.SetOutput(call[0].dims()); }
  void Run() const { ConvertTensor(call.output(), call[1].as_tensor()); }
};

// Also serves as `empty`, whose result must not show what the memory held before.
template <int64_t kValue>
struct Filled {
  Call call;

  void Infer() const { call.SetOutput(call[0].dims()); }
  void Run() const {
    int64_t value = kValue;
    ConvertTensor(call.output(), DenseTensor(&value, PTERUN_INT64, {}));
  }
};

// Reads nothing of its input but the shape.
struct FullLike : Full {
  void Infer() const { call.SetOutput(Sizes(call[0].tensor()), MemoryOrder(call[0].tensor())); }
};

struct ScalarTensor {
  Call call;

  void Infer() const { call.SetOutput({}); }
  void Run() const { ConvertTensor(call.output(), call[0].as_tensor()); }
};

// (start, end, step), or the end alone.
class Arange {
 public:
  explicit Arange(Call call)
      : call_(call),
        start_(call.input_count() == 1 ? Argument(&kZero, 0) : call[0]),
        end_(call[call.input_count() == 1 ? 0 : 1]),
        step_(call.input_count() == 1 ? Argument(&kOne, 0) : call[2]) {}

  void Infer() const {
    // Integers are exact beyond 2^53 only if they never pass through a double. For an int64 result
    // PyTorch truncates the arguments before it counts.
    const auto whole = [](const Argument& number) {
      return ElementAs<int64_t>(number.as_tensor());
    };
    const double steps = call_.output().dtype == PTERUN_INT64
                             ? double(__int128{whole(end_)} - whole(start_)) / double(whole(step_))
                             : (end_.number() - start_.number()) / step_.number();
    if (!(steps >= 0 && steps <= kMaxBytes)) {
      Fail("cannot count from ", start_.number(), " to ", end_.number(), " by ", step_.number());
    }
    call_.SetOutput(Dims{int64_t(std::ceil(steps))});
  }

  void Run() const {
    WorkingType(call_.output().dtype) == PTERUN_INT64 ? Fill<int64_t>() : Fill<double>();
  }

 private:
  static constexpr pterun_value kZero = {PTERUN_KIND_INT, {.integer = 0}};
  static constexpr pterun_value kOne = {PTERUN_KIND_INT, {.integer = 1}};

  template <typename T>
  void Fill() const {
    constexpr int64_t kChunk = 256;
    const Tensor& output = call_.output();
    const T start = ElementAs<T>(start_.as_tensor()), step = ElementAs<T>(step_.as_tensor());
    const Converter store = FindConverter(output.dtype, kDTypeOf<T>);
    ParallelRanges(output.sizes[0], 1, [&](int64_t begin, int64_t end) {
      T chunk[kChunk];
      for (; begin < end; begin += kChunk) {
        const int64_t count = std::min(kChunk, end - begin);
        for (int64_t i = 0; i < count; ++i) chunk[i] = start + T(begin + i) * step;
        store(ElementAt(output, begin), 1, chunk, 1, count);
      }
    });
  }

  Call call_;
  Argument start_, end_, step_;
};

constexpr pterun_operator kOperators[] = {
    Declare<Arange>("aten::arange.out", 1),
    Declare<Arange>("aten::arange.start_out", 3),
    Declare<Filled<0>>("aten::empty.out", 2),
    Declare<FullLike>("aten::fill.Scalar_out", 2),
    Declare<FullLike>("aten::fill.Tensor_out", 2),
    Declare<Full>("aten::full.out", 2),
    Declare<FullLike>("aten::full_like.out", 3),
    Declare<Filled<1>>("aten::ones.out", 1),
    Declare<ScalarTensor>("aten::scalar_tensor.out", 1),
    Declare<Filled<0>>("aten::zeros.out", 1),
    Declare<Filled<0>>("dim_order_ops::_empty_dim_order.out", 2),
};

}  // namespace

OperatorFamily factory_operators() { return kOperators; }

}  // namespace pterun
