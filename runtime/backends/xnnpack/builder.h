// The backend half of plugin.h, with exceptions for errors and tensors that know their shapes.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "runtime/backends/xnnpack/blob.h"
#include "runtime/support/dtype.h"
#include "runtime/support/operators.h"

namespace pterun::xnnpack {

// A tensor of the method's graph.
struct Term {
  pterun_value_id id;
  DType dtype;
  Dims sizes;
  bool is_dynamic = false;  // The sizes are upper bounds.

  int rank() const { return sizes.size(); }
};

// A tensor as the blob sees it: its axis i is axis `axes[i]` of the term.
//
// The blob's images are NHWC and ATen's are NCHW. Carrying the difference here, and not in calls,
// gives the graph that an undelegated file would have, with no permutes to keep the passes out.
struct Operand {
  Operand(const Term& term) : term(term), axes(Dims::Iota(term.rank())) {}
  Operand(const Term& term, const Dims& axes) : term(term), axes(axes) {}

  int rank() const { return term.rank(); }
  int64_t size(int axis) const { return term.sizes[axes[axis]]; }
  // Another tensor whose axes are in the same order.
  Operand With(const Term& other) const { return {other, axes}; }
  // Its axis i is this one's `order[i]`.
  Operand Transposed(const Dims& order) const;

  Term term;
  Dims axes;
};

// The axes of an NHWC operand whose term is NCHW.
inline Dims ImageAxes() { return {0, 2, 3, 1}; }

// An argument of a call.
class Argument {
 public:
  Argument(std::nullopt_t) {}
  Argument(bool flag) : content_(pterun_value{PTERUN_KIND_BOOL, {.boolean = flag}}) {}
  Argument(std::integral auto number)
      : content_(pterun_value{PTERUN_KIND_INT, {.integer = int64_t(number)}}) {}
  Argument(double number) : content_(pterun_value{PTERUN_KIND_DOUBLE, {.real = number}}) {}
  Argument(const char* text) : content_(pterun_value{PTERUN_KIND_STRING, {.string = text}}) {}
  Argument(const Term& term) : content_(term.id), is_dynamic_(term.is_dynamic) {}
  Argument(const Dims& numbers);
  Argument(std::vector<Argument> items);
  template <typename T>
  Argument(const std::optional<T>& item) : Argument(item ? Argument(*item) : std::nullopt) {}

 private:
  friend class Builder;

  std::variant<pterun_value, pterun_value_id, std::vector<Argument>> content_;
  bool is_dynamic_ = false;
};

using Arguments = std::vector<Argument>;

class Builder {
 public:
  explicit Builder(pterun_graph* graph) : graph_(graph) {}

  // One of the delegate's arguments, and the layout that the exporter planned for it.
  std::pair<Term, Dims> Describe(pterun_value_id id);
  Term Borrow(DType dtype, const Dims& sizes, ByteSpan bytes);
  Term Constant(float value);

  // Results for Define(). The shape of the second kind is left to the operator.
  Term Declare(DType dtype, const Dims& sizes, bool is_dynamic);
  Term Undeclared(DType dtype);
  void Define(const OperatorName& name, const Arguments& inputs,
              std::initializer_list<pterun_value_id> outputs);

  // A call with one result, which is dynamic if any input is.
  Term Call(const OperatorName& name, const Arguments& inputs, DType dtype, const Dims& sizes);
  // One whose result is like `input`, which comes ahead of the other inputs.
  Term Map(const OperatorName& name, const Term& input, Arguments others = {});
  // The same on two tensors, with broadcasting.
  Term Combine(const OperatorName& name, const Term& a, const Term& b, Arguments others = {});

  Term Cast(const Term& term, DType dtype);
  // One size may be -1.
  Term Reshape(const Term& term, const Dims& sizes);
  // To sizes that may be known only when the method runs.
  Term Reshape(const Term& term, const Arguments& sizes, const Dims& bounds);
  // The amounts are by axis, and negative ones crop.
  Term Pad(const Term& term, const Dims& before, const Dims& after, double value);
  // An axis's size when the method runs.
  Argument Size(const Term& term, int axis);

  // The term that holds `operand` with these axes. With none given, in the blob's own order.
  Term Arrange(const Operand& operand, const Dims& axes);
  Term Arrange(const Operand& operand) { return Arrange(operand, Dims::Iota(operand.rank())); }
  // Adds leading axes of size 1.
  Operand Raise(const Operand& operand, int rank);

 private:
  pterun_value_id Add(const Argument& argument);

  pterun_graph* graph_;
};

}  // namespace pterun::xnnpack
