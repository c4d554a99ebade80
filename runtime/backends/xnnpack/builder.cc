#include "runtime/backends/xnnpack/builder.h"

#include "runtime/support/tensor.h"

namespace pterun::xnnpack {
namespace {

pterun_declaration Declaration(DType dtype, const Dims& sizes, bool is_dynamic) {
  pterun_declaration declaration{dtype, sizes.size(), is_dynamic, {}};
  std::ranges::copy(sizes, declaration.sizes);
  return declaration;
}

// Sizes that do not fit each other are left for the operator to refuse.
Dims BroadcastBounds(Dims a, Dims b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (int axis = 0; axis < b.size(); ++axis) {
    int64_t& size = a[a.size() - b.size() + axis];
    if (b[axis] != 1) size = size == 1 ? b[axis] : std::max(size, b[axis]);
  }
  return a;
}

}  // namespace

Operand Operand::Transposed(const Dims& order) const {
  if (order.size() != rank() || !IsPermutation(order)) {
    Malformed(order, " is not an order of ", rank(), " axes");
  }
  Dims transposed;
  for (const int64_t axis : order) transposed.push_back(axes[axis]);
  return {term, transposed};
}

Argument::Argument(const Dims& numbers) : Argument(Arguments(numbers.begin(), numbers.end())) {}

Argument::Argument(Arguments items) {
  is_dynamic_ = std::ranges::any_of(items, &Argument::is_dynamic_);
  content_ = std::move(items);
}

pterun_value_id Builder::Add(const Argument& argument) {
  pterun_value_id id;
  if (const auto* literal = std::get_if<pterun_value>(&argument.content_)) {
    Check(pterun_graph_add_constant(graph_, literal, &id));
  } else if (const auto* items = std::get_if<Arguments>(&argument.content_)) {
    std::vector<pterun_value_id> ids;
    for (const Argument& item : *items) ids.push_back(Add(item));
    Check(pterun_graph_add_list(graph_, ids.data(), ids.size(), &id));
  } else {
    id = std::get<pterun_value_id>(argument.content_);
  }
  return id;
}

std::pair<Term, Dims> Builder::Describe(pterun_value_id id) {
  pterun_declaration declared;
  int64_t order[PTERUN_MAX_RANK];
  Check(pterun_graph_describe_tensor(graph_, id, &declared, order));
  return {{id, declared.dtype, DimSpan(declared.sizes, declared.rank), declared.is_dynamic},
          DimSpan(order, declared.rank)};
}

Term Builder::Borrow(DType dtype, const Dims& sizes, ByteSpan bytes) {
  const pterun_declaration declaration = Declaration(dtype, sizes, false);
  Term term{0, dtype, sizes};
  Check(pterun_graph_borrow_constant(graph_, &declaration, bytes.data(), bytes.size(), &term.id));
  return term;
}

Term Builder::Constant(float value) {
  Tensor tensor = DenseTensor(&value, PTERUN_FLOAT32, {});
  const pterun_value literal{PTERUN_KIND_TENSOR, {.tensor = &tensor}};
  Term term{0, PTERUN_FLOAT32, {}};
  Check(pterun_graph_add_constant(graph_, &literal, &term.id));
  return term;
}

Term Builder::Declare(DType dtype, const Dims& sizes, bool is_dynamic) {
  const pterun_declaration declaration = Declaration(dtype, sizes, is_dynamic);
  Term term{0, dtype, sizes, is_dynamic};
  Check(pterun_graph_add_declared_tensor(graph_, &declaration, &term.id));
  return term;
}

Term Builder::Undeclared(DType dtype) {
  Term term{0, dtype, {}};
  Check(pterun_graph_add_tensor(graph_, dtype, &term.id));
  return term;
}

void Builder::Define(const OperatorName& name, const Arguments& inputs,
                     std::initializer_list<pterun_value_id> outputs) {
  std::vector<pterun_value_id> ids;
  for (const Argument& input : inputs) ids.push_back(Add(input));
  Check(pterun_graph_add_call(graph_, name.name, ids.data(), ids.size(), outputs.begin(),
                              outputs.size()));
}

Term Builder::Call(const OperatorName& name, const Arguments& inputs, DType dtype,
                   const Dims& sizes) {
  const Term result = Declare(dtype, sizes, std::ranges::any_of(inputs, &Argument::is_dynamic_));
  Define(name, inputs, {result.id});
  return result;
}

Term Builder::Map(const OperatorName& name, const Term& input, Arguments others) {
  others.emplace(others.begin(), input);
  return Call(name, others, input.dtype, input.sizes);
}

Term Builder::Combine(const OperatorName& name, const Term& a, const Term& b, Arguments others) {
  others.insert(others.begin(), {a, b});
  return Call(name, others, a.dtype, BroadcastBounds(a.sizes, b.sizes));
}

Term Builder::Cast(const Term& term, DType dtype) {
  if (term.dtype == dtype) return term;
  return Call("aten::_to_copy.out", {term, false, std::nullopt}, dtype, term.sizes);
}

Term Builder::Reshape(const Term& term, const Dims& sizes) {
  Dims bounds = sizes;
  int64_t* const open = std::ranges::find(bounds, -1);
  if (open != bounds.end()) {
    *open = 1;
    *open = CeilDiv(Product(term.sizes), std::max<int64_t>(CheckedProduct(bounds), 1));
  }
  const Term result = Declare(term.dtype, bounds, term.is_dynamic && open != bounds.end());
  Define("aten::view_copy.out", {term, result.is_dynamic ? sizes : bounds}, {result.id});
  return result;
}

Term Builder::Reshape(const Term& term, const Arguments& sizes, const Dims& bounds) {
  return Call("aten::view_copy.out", {term, sizes}, term.dtype, bounds);
}

Term Builder::Pad(const Term& term, const Dims& before, const Dims& after, double value) {
  Arguments amounts;
  Dims sizes = term.sizes;
  for (int axis = term.rank() - 1; axis >= 0; --axis) {
    amounts.insert(amounts.end(), {before[axis], after[axis]});
    sizes[axis] += before[axis] + after[axis];
  }
  return Call("aten::constant_pad_nd.out", {term, amounts, value}, term.dtype, sizes);
}

Argument Builder::Size(const Term& term, int axis) {
  if (!term.is_dynamic) return term.sizes[axis];
  pterun_value_id id;
  Check(pterun_graph_add_number(graph_, PTERUN_KIND_INT, &id));
  Define("aten::sym_size.int", {term, axis}, {id});
  Argument size(std::nullopt);
  size.content_ = id;
  size.is_dynamic_ = true;
  return size;
}

Term Builder::Arrange(const Operand& operand, const Dims& axes) {
  if (operand.rank() != axes.size()) {
    Malformed("a tensor has ", operand.rank(), " axes, but needs ", axes.size());
  }
  if (operand.axes == axes) return operand.term;
  Dims order = axes, sizes = axes;
  for (int axis = 0; axis < axes.size(); ++axis) {
    order[axes[axis]] = operand.axes[axis];
    sizes[axes[axis]] = operand.size(axis);
  }
  return Call("aten::permute_copy.out", {operand.term, order}, operand.term.dtype, sizes);
}

Operand Builder::Raise(const Operand& operand, int rank) {
  if (operand.rank() >= rank) return operand;
  Term term = Arrange(operand);
  while (term.rank() < rank) {
    Dims sizes = term.sizes;
    sizes.insert(0, 1);
    term = Call("aten::unsqueeze_copy.out", {term, 0}, term.dtype, sizes);
  }
  return term;
}

}  // namespace pterun::xnnpack
