#include "runtime/reader/eager_results.h"

#include "runtime/reader/eager_views.h"

namespace pterun {
namespace {

// Operators by what decides their results' layouts, with a space on both sides of each name.

constexpr std::string_view kElementwise =
    " _conj_physical abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_left_shift"
    " bitwise_not bitwise_or bitwise_right_shift bitwise_xor ceil clamp cos cosh"
    " dequantize_per_tensor div elementwise elu eq erf exp expm1 floor floor_divide fmod ge gelu gt"
    " hardtanh isinf isnan le leaky_relu log log10 log1p log2 logical_and logical_not logical_or"
    " logical_xor logit lt maximum minimum mul ne neg pow quantize_per_tensor reciprocal relu"
    " remainder round rsqrt rsub sigmoid sign sin sinh sqrt sub tan tanh trunc ";

constexpr std::string_view kRowMajor =
    " _log_softmax _softmax amax amin any argmax argmin bmm embedding gather index_select"
    " int8_linear linear max mean min mm native_layer_norm prod quantized_linear repeat sum topk "
    "var"
    " var_mean ";

// They start from a copy of input 0, with its strides.
constexpr std::string_view kUpdates = " copy index_put select_scatter slice_scatter ";

// The exporter also writes these for their in-place forms, which keep an operand's layout.
constexpr std::string_view kRowMajorOrInPlace =
    " addmm cumsum masked_fill masked_scatter scatter scatter_add tril ";

// Channels-last if they take an operand to be so. That can turn on the stride of an axis of size 1,
// and on which library eager calls.
constexpr std::string_view kRowMajorOrChannelsLast =
    " _adaptive_avg_pool2d _native_batch_norm_legit_no_training avg_pool2d cat constant_pad_nd"
    " convolution et_copy_index int8_convolution max_pool2d_with_indices native_group_norm"
    " reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d upsample_bilinear2d"
    " upsample_nearest2d ";

// Copies and the like, with the position of the argument that names their layout.
constexpr std::pair<std::string_view, size_t> kTakeMemoryFormat[] = {
    {"aten::_to_copy.out", 2}, {"aten::clone.out", 1}, {"aten::full_like.out", 2}};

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
    const std::string_view name = BaseName(call_);
    if (name == "aten::view_as_real_copy" || name == "aten::view_as_complex_copy") {
      // These share their input's memory, in units of another size.
      const bool is_plain =
          operands_.size() == 1 && operands_[0].layouts.FillsMemory() &&
          AlwaysFollows(operands_[0], Dims::Iota(operands_[0].shape.sizes.size()));
      return is_plain ? Exactly({}) : EagerLayouts{};
    }
    // Eager copies all the memory under the view.
    if (Is(kUpdates) && !(StartsLikeResult() && operands_[0].layouts.FillsMemory())) return {};
    if (Is(kRowMajor)) return Exactly({});
    if (AreOperandsAsTraced()) return Exactly(declared_.order);

    if (Is(kUpdates) || name == "aten::fill" || name == "aten::lift_fresh_copy") return Preserved();
    if (name == "dim_order_ops::_clone_dim_order" || name == "dim_order_ops::_to_dim_order_copy") {
      return InDimOrder();
    }
    for (const auto& [taker, argument] : kTakeMemoryFormat) {
      if (call_.Calls(taker)) return InMemoryFormat(call_.inputs[argument]);
    }
    if (name == "aten::where") return OrLikeAnOperand(Elementwise());
    if (call_.Calls("aten::pow.Scalar_out")) return OrLikeAnOperand(Exactly({}));
    if (Is(kElementwise)) return Elementwise();
    if (Is(kRowMajorOrInPlace)) return OrLikeAnOperand(Exactly({}));
    if (Is(kRowMajorOrChannelsLast)) return RowMajorOrChannelsLast();
    return !is_translated_ && AreOperandsAsDeclared() ? EagerLayouts::Dense(sizes_, declared_.order)
                                                      : EagerLayouts::DenseInAnyOrder(sizes_);
  }

 private:
  bool Is(std::string_view names) const {
    const std::string_view name = BaseName(call_);
    for (const std::string_view space :
         {"aten::", "executorch_prim::", "pterun::", "quantized_decomposed::"}) {
      if (name.starts_with(space))
        return names.find(Text(" ", name.substr(space.size()), " ")) != names.npos;
    }
    return false;
  }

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

  EagerLayouts Preserved() const {
    return StartsLikeResult() ? PreservingCopy(sizes_, operands_[0].layouts)
                              : EagerLayouts::DenseInAnyOrder(sizes_);
  }

  // For a copy that keeps its input's layout, the exporter names the one that it declares for the
  // input. So x.T.clone() and x.T.contiguous() become the same call.
  EagerLayouts InDimOrder() const {
    const std::optional<Dims> order = ConstantInts(graph_, call_.inputs[2]);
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
        BaseName(call_) == "executorch_prim::et_copy_index")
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
