#include "runtime/reader/eager_results.h"

#include "runtime/reader/eager_views.h"

namespace pterun {
namespace {

using enum EagerLayoutRule;

EagerLayoutRule RuleOf(const Node& call) {
  const Schema* schema = FindSchema(standard::kOperators, call.op->name);
  return schema ? schema->eager_layout : kUnlisted;
}

Dims ChannelsLastOrder(int rank) {
  Dims order = Dims::Iota(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

bool IsIota(const Dims& order) { return order == Dims::Iota(order.size()); }

// Whether the axes come in this order in memory, leaving aside those that have no place in it.
bool Follows(DimSpan sizes, const Dims& strides, const Dims& order) {
  int64_t outer = INT64_MAX;
  for (const int64_t axis : order) {
    if (sizes[axis] <= 1 || strides[axis] == 0) continue;
    if (strides[axis] >= outer) return false;
    outer = strides[axis];
  }
  return true;
}

bool AlwaysFollows(const EagerOperand& operand, const Dims& order) {
  return !operand.layouts.candidates.empty() &&
         std::ranges::all_of(operand.layouts.candidates, [&](const EagerLayout& layout) {
           return Follows(operand.shape.sizes, layout.strides, order);
         });
}

bool MayPassForChannelsLast(const EagerOperand& operand) {
  const int rank = operand.shape.sizes.size();
  // A 1-D convolution makes its input contiguous, which leaves an axis of size 1 as it was, and
  // then treats it as an image.
  if (rank == 3 && !operand.layouts.is_as_traced)
    return operand.shape.sizes[1] == 1 || operand.shape.sizes[2] == 1;
  if (rank != 4 && rank != 5) return false;
  if (operand.layouts.is_as_traced) return !IsIota(operand.shape.order);
  return operand.layouts.candidates.empty() ||
         std::ranges::any_of(operand.layouts.candidates, [&](const EagerLayout& layout) {
           const bool is_ordered = LongAxesInOrder(operand.shape.sizes, layout.strides).has_value();
           return !is_ordered ||
                  Follows(operand.shape.sizes, layout.strides, ChannelsLastOrder(rank));
         });
}

class Result {
 public:
  Result(const Graph& graph, const Node& call, bool is_translated,
         std::span<const EagerOperand> operands, const DeclaredShape& declared)
      : graph_(graph),
        call_(call),
        is_translated_(is_translated),
        operands_(operands),
        declared_(declared),
        sizes_(declared.sizes) {}

  EagerLayouts Find() const {
    const EagerLayoutRule rule = RuleOf(call_);
    if (call_.Calls("aten::view_as_real_copy.out") ||
        call_.Calls("aten::view_as_complex_copy.out")) {
      // These share their input's memory, in units of another size.
      const bool is_plain =
          operands_.size() == 1 && operands_[0].layouts.FillsMemory() &&
          AlwaysFollows(operands_[0], Dims::Iota(operands_[0].shape.sizes.size()));
      return is_plain ? Exactly({}) : EagerLayouts{};
    }
    // The exporter also writes these for empty_like, without the layout of its input.
    if (call_.Calls("aten::empty.out") || call_.Calls("dim_order_ops::_empty_dim_order.out")) {
      return InEachOrder();
    }
    // Eager copies all the memory under the view.
    if (rule == kLikeInput && !(StartsLikeResult() && operands_[0].layouts.FillsMemory()))
      return {};
    if (rule == kRowMajor) return Exactly({});
    if (AreOperandsAsTraced()) return Exactly(declared_.order);

    if (rule == kLikeInput || call_.Calls("aten::fill.Scalar_out") ||
        call_.Calls("aten::fill.Tensor_out") || call_.Calls("aten::lift_fresh_copy.out")) {
      return Preserved();
    }
    if (call_.Calls("dim_order_ops::_clone_dim_order.out") ||
        call_.Calls("dim_order_ops::_to_dim_order_copy.out")) {
      return InDimOrder();
    }
    if (call_.Calls("aten::_to_copy.out") || call_.Calls("aten::clone.out") ||
        call_.Calls("aten::full_like.out")) {
      return InMemoryFormat(call_.input("memory_format"));
    }
    if (call_.Calls("aten::where.self_out")) return OrLikeAnOperand(Elementwise());
    if (rule == kRowMajorOrInPlace || call_.Calls("aten::pow.Scalar_out")) {
      return OrLikeAnOperand(Exactly({}));
    }
    // A plugin's operator lays out its results as it likes.
    if (call_.Has(traits::kElementwise) && FindSchema(standard::kOperators, call_.op->name)) {
      return Elementwise();
    }
    if (rule == kRowMajorOrChannelsLast) return RowMajorOrChannelsLast();
    return !is_translated_ && AreOperandsAsDeclared() ? EagerLayouts::Dense(sizes_, declared_.order)
                                                      : EagerLayouts::DenseInAnyOrder(sizes_);
  }

 private:
  bool StartsLikeResult() const { return !operands_.empty() && operands_[0].shape.sizes == sizes_; }

  bool AreOperandsAsTraced() const {
    return std::ranges::all_of(operands_, [&](const EagerOperand& operand) {
      return operand.layouts.is_as_traced && (!is_translated_ || IsIota(operand.shape.order));
    });
  }

  // Apart from the strides of axes of size 1, where those cannot matter.
  bool AreOperandsAsDeclared() const {
    return std::ranges::all_of(operands_, [&](const EagerOperand& operand) {
      return operand.layouts.is_as_traced ||
             (IsIota(operand.shape.order) && AlwaysFollows(operand, operand.shape.order) &&
              !MayPassForChannelsLast(operand));
    });
  }

  EagerLayouts Exactly(const Dims& order) const {
    EagerLayouts layouts = EagerLayouts::Dense(sizes_, order);
    layouts.is_as_traced = order.empty() ? IsIota(declared_.order) : order == declared_.order;
    return layouts;
  }

  // A few orders are listed one by one, so that a call that cuts windows can choose among them.
  EagerLayouts InEachOrder() const {
    const int long_axes = CountLongAxes(sizes_);
    if (long_axes > 3) return EagerLayouts::DenseInAnyOrder(sizes_);
    Dims order = Dims::Iota(sizes_.size());
    std::stable_partition(order.begin(), order.end(),
                          [&](int64_t axis) { return sizes_[axis] <= 1; });
    EagerLayouts layouts = EagerLayouts::Dense(sizes_, order);
    while (std::next_permutation(order.end() - long_axes, order.end())) {
      layouts.Add(sizes_, EagerLayouts::Dense(sizes_, order));
    }
    return layouts;
  }

  EagerLayouts Preserved() const {
    return StartsLikeResult() ? PreservingCopy(sizes_, operands_[0].layouts)
                              : EagerLayouts::DenseInAnyOrder(sizes_);
  }

  // For a copy that keeps its input's layout, the exporter names the one that it declares for the
  // input. So x.T.clone() and x.T.contiguous() become the same call.
  EagerLayouts InDimOrder() const {
    const std::optional<Dims> order = ConstantInts(graph_, call_.input("dim_order"));
    if (!order || order->size() != sizes_.size() || !IsPermutation(*order) || !StartsLikeResult())
      return Preserved();
    EagerLayouts layouts = Exactly(*order);
    if (Follows(sizes_, DenseStrides(sizes_, operands_[0].shape.order), *order))
      layouts.Add(sizes_, Preserved());
    return layouts;
  }

  EagerLayouts InMemoryFormat(ValueId format) const {
    constexpr int64_t kContiguous = 0, kPreserve = 1;
    const int64_t number = ConstantInt(graph_, format).value_or(kPreserve);
    if (number == kPreserve) return Preserved();
    return Exactly(number == kContiguous ? Dims() : ChannelsLastOrder(sizes_.size()));
  }

  // The operand's layouts if it is not broadcast, as those of a tensor of the result's rank.
  std::optional<EagerLayouts> Unbroadcast(const EagerOperand& operand) const {
    const int added = sizes_.size() - operand.shape.sizes.size();
    if (added < 0 || CountLongAxes(operand.shape.sizes) != CountLongAxes(sizes_))
      return std::nullopt;
    EagerLayouts layouts = operand.layouts;
    for (EagerLayout& layout : layouts.candidates) {
      for (int axis = 0; axis < added; ++axis) layout.strides.insert(0, 0);
    }
    return layouts;
  }

  // Of two axes, the first operand that steps along both says which is the outer.
  EagerLayouts Elementwise() const {
    const auto is_row_major = [](const EagerOperand& operand) {
      return AlwaysFollows(operand, Dims::Iota(operand.shape.sizes.size()));
    };
    for (size_t first = 0; first < operands_.size(); ++first) {
      const std::optional<EagerLayouts> leader = Unbroadcast(operands_[first]);
      if (!leader) continue;
      const EagerLayouts layouts = PreservingCopy(sizes_, *leader);
      const auto agrees = [&](const EagerOperand& operand) { return Agrees(operand, layouts); };
      if (!layouts.candidates.empty() && std::ranges::all_of(operands_.first(first), agrees))
        return layouts;
      break;
    }
    const bool has_short_axes = CountLongAxes(sizes_) < sizes_.size();
    return std::ranges::all_of(operands_, is_row_major) && !has_short_axes
               ? EagerLayouts::Dense(sizes_)
               : EagerLayouts::DenseInAnyOrder(sizes_);
  }

  // Whether a broadcast operand leaves the order to a later one, which has these layouts.
  bool Agrees(const EagerOperand& operand, const EagerLayouts& layouts) const {
    const int rank = operand.shape.sizes.size(), added = sizes_.size() - rank;
    if (rank <= 1) return true;
    // Eager sorts the axes of size 1 too, and operands that disagree on them can upset the others.
    if (added < 0 || CountLongAxes(sizes_) < sizes_.size()) return false;
    return std::ranges::all_of(layouts.candidates, [&](const EagerLayout& layout) {
      Dims order;
      const std::optional<Dims> axes = AxesInOrder(sizes_, layout.strides);
      for (const int64_t axis : *axes) {
        if (axis >= added) order.push_back(axis - added);
      }
      return AlwaysFollows(operand, order);
    });
  }

  EagerLayouts OrLikeAnOperand(EagerLayouts layouts) const {
    for (const EagerOperand& operand : operands_) {
      if (operand.shape.sizes == sizes_)
        layouts.Add(sizes_, PreservingCopy(sizes_, operand.layouts));
    }
    return layouts;
  }

  EagerLayouts RowMajorOrChannelsLast() const {
    EagerLayouts layouts = Exactly({});
    if (std::ranges::any_of(operands_, MayPassForChannelsLast) ||
        call_.Calls("executorch_prim::et_copy_index.tensor"))
      layouts.Add(sizes_, EagerLayouts::Dense(sizes_, ChannelsLastOrder(sizes_.size())));
    // A backend may have moved the call ahead of a permutation.
    for (const EagerOperand& operand : operands_) {
      const bool may_have_moved =
          is_translated_ && operand.shape.sizes.size() == sizes_.size() &&
          (call_.Calls("aten::cat.out") || call_.Calls("aten::constant_pad_nd.out"));
      if (!may_have_moved) continue;
      if (CountLongAxes(operand.shape.sizes) != CountLongAxes(sizes_) &&
          !operand.layouts.is_as_traced)
        return EagerLayouts::DenseInAnyOrder(sizes_);
      if (!operand.layouts.is_as_traced)
        layouts.Add(sizes_, PreservingCopy(sizes_, operand.layouts));
    }
    return layouts;
  }

  const Graph& graph_;
  const Node& call_;
  const bool is_translated_;
  const std::span<const EagerOperand> operands_;
  const DeclaredShape& declared_;
  const Dims& sizes_;
};

}  // namespace

EagerLayouts LayoutsOfResult(const Graph& graph, const Node& call, bool is_translated,
                             std::span<const EagerOperand> operands, const DeclaredShape& result) {
  return Result(graph, call, is_translated, operands, result).Find();
}

}  // namespace pterun
