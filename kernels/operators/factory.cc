// Operators that make a tensor from numbers.

#include <cmath>

#include "kernels/core/convert.h"
#include "kernels/core/operator.h"

namespace pterun {
namespace {

struct Full {
  Call call;

  void Infer() const { call.SetOutput(call[0].dims()); }
  void Run() const { ConvertTensor(call.output(), call[1].as_tensor()); }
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

struct Arange {
  Call call;
  // Integers are exact beyond 2^53 only if they never pass through a double.
  const bool is_integral = call[0].kind() == PTERUN_KIND_INT && call[1].kind() == PTERUN_KIND_INT &&
                           call[2].kind() == PTERUN_KIND_INT;

  void Infer() const {
    const double distance = is_integral ? double(__int128{call[1].integer()} - call[0].integer())
                                        : call[1].number() - call[0].number();
    const double steps = distance / call[2].number();
    if (!(steps >= 0 && steps <= kMaxBytes)) {
      Fail("cannot count from ", call[0].number(), " to ", call[1].number(), " by ",
           call[2].number());
    }
    call.SetOutput(Dims{int64_t(std::ceil(steps))});
  }

  void Run() const {
    if (is_integral) return Fill(PTERUN_INT64, call[0].integer(), call[2].integer());
    Fill(PTERUN_FLOAT64, call[0].number(), call[2].number());
  }

  template <typename T>
  void Fill(DType dtype, T start, T step) const {
    const Tensor& output = call.output();
    const Converter store = FindConverter(output.dtype, dtype);
    for (int64_t i = 0; i < output.sizes[0]; ++i) {
      const T value = start + T(i) * step;
      store(ElementAt(output, i), 1, &value, 1, 1);
    }
  }
};

constexpr pterun_operator kOperators[] = {
    Declare<Arange>("aten::arange.start_out", 3),
    Declare<Full>("aten::full.out", 2),
    Declare<FullLike>("aten::full_like.out", 3),
    Declare<ScalarTensor>("aten::scalar_tensor.out", 1),
};

}  // namespace

OperatorFamily factory_operators() { return kOperators; }

}  // namespace pterun
