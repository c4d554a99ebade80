// Element-wise calls that a pass has joined. Their intermediate results never reach memory.

#include <cstring>

#include "kernels/core/convert.h"
#include "kernels/core/operator.h"
#include "kernels/core/shapes.h"
#include "kernels/engines/chain.h"
#include "kernels/simd/kernels.h"
#include "runtime/support/strided_loop.h"

namespace pterun {
namespace {

using chain::kMaxInputs;

constexpr int64_t kChunk = 1024;

void RequireChainDType(const Tensor& tensor) {
  if (tensor.dtype != PTERUN_FLOAT32 && tensor.dtype != PTERUN_INT8 &&
      tensor.dtype != PTERUN_UINT8) {
    Fail("is not defined for ", DTypeName(tensor.dtype));
  }
}

// An input, in the order in which the output lies.
class Reader {
 public:
  // Provided, so that the loop is not filled with zeros first.
  Reader() {}

  // Returns whether it can be read where it lies.
  bool Open(const Tensor& input, const Tensor& output) {
    input_ = &input;
    const int added = output.rank - input.rank;
    bool lies_alike = Numel(input) == Numel(output);
    for (int axis = 0; lies_alike && axis < input.rank; ++axis) {
      lies_alike = input.sizes[axis] == 1 || input.strides[axis] == output.strides[added + axis];
    }
    if (lies_alike) return true;
    const Tensor broadcast = Broadcast(input, Sizes(output));
    loop_.emplace({&output, &broadcast});
    return false;
  }

  void* Read(int64_t begin, int64_t end, std::byte* buffer) const {
    if (!loop_) return ElementAt(*input_, begin);
    const int64_t size = ElementSize(input_->dtype), step = loop_->steps()[1];
    const Converter copy = FindConverter(input_->dtype, input_->dtype);
    void* result = buffer;
    loop_->Walk(begin, end, [&](const StridedLoop::Offsets& at, int64_t length) {
      std::byte* const from = Data<std::byte>(*input_) + at[1] * size;
      if (step != 1) {
        copy(buffer, 1, from, step, length);
      } else if (length == end - begin) {
        result = from;
      } else {
        std::memcpy(buffer, from, length * size);
      }
      buffer += length * size;
    });
    return result;
  }

 private:
  const Tensor* input_;
  std::optional<StridedLoop> loop_;
};

class Elementwise {
 public:
  explicit Elementwise(Call call) : call_(call) {}

  // The output gets the layout of the first full-sized input.
  void Infer() const {
    RequireChainDType(call_.output());
    Dims sizes, order;
    for (int i = 0; i < count_; ++i) {
      RequireChainDType(Input(i));
      sizes = BroadcastShapes(sizes, Sizes(Input(i)));
    }
    for (int i = count_ - 1; i >= 0; --i) {
      if (Dims(Sizes(Input(i))) == sizes) order = MemoryOrder(Input(i));
    }
    call_.SetOutput(sizes, order);
  }

  void Run() const {
    const Tensor& output = call_.output();
    Reader readers[kMaxInputs];
    bool is_direct = true;
    for (int i = 0; i < count_; ++i) is_direct &= readers[i].Open(Input(i), output);

    const std::span steps = chain_.steps();
    constexpr int64_t kLine = 64;  // Elements, so that threads share no cache line.
    const int64_t total = Numel(output);
    ParallelRanges(CeilDiv(total, kLine), kLine, [&](int64_t first_line, int64_t end_line) {
      alignas(64) std::byte buffers[kMaxInputs][kChunk * sizeof(float)];
      simd::ChainRun::Operand inputs[kMaxInputs];
      const int64_t end = std::min(end_line * kLine, total);
      for (int64_t at = first_line * kLine, stop; at < end; at = stop) {
        stop = is_direct ? end : std::min(at + kChunk, end);
        for (int i = 0; i < count_; ++i) {
          inputs[i] = {readers[i].Read(at, stop, buffers[i]), Input(i).dtype};
        }
        simd::Active().chain({steps.data(),
                              int(steps.size()),
                              inputs,
                              count_,
                              {ElementAt(output, at), output.dtype},
                              stop - at});
      }
    });
  }

 private:
  static int CountInputs(const Argument& list) {
    if (list.count() < 1 || list.count() > kMaxInputs)
      Fail("cannot take ", list.count(), " inputs");
    return int(list.count());
  }

  const Tensor& Input(int index) const {
    return Argument(call_[0].value().as.list.items[index], 0).tensor();
  }

  const Call call_;
  const int count_ = CountInputs(call_[0]);
  const Chain chain_{call_[1], count_};
};

constexpr pterun_operator kOperators[] = {Declare<Elementwise>(chain::kElementwise, 2)};

}  // namespace

OperatorFamily fused_elementwise_operators() { return kOperators; }

}  // namespace pterun
