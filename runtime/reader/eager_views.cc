#include "runtime/reader/eager_views.h"

namespace pterun {
namespace {

enum class Kind {
  kAlias,
  kAsStrided,
  kDiagonal,
  kExpand,
  kPermute,
  kReshape,
  kSelect,
  kSlice,
  kSplit,
  kTranspose,
  kUnbind,
  kUnfold,
};

constexpr struct {
  OperatorName name;
  Kind kind;
} kViews[] = {
    {"aten::alias_copy.out", Kind::kAlias},
    {"aten::as_strided_copy.out", Kind::kAsStrided},
    {"aten::detach_copy.out", Kind::kAlias},
    {"aten::diagonal_copy.out", Kind::kDiagonal},
    {"aten::expand_copy.out", Kind::kExpand},
    {"aten::permute_copy.out", Kind::kPermute},
    {"aten::select_copy.int_out", Kind::kSelect},
    {"aten::slice_copy.Tensor_out", Kind::kSlice},
    {"aten::split_copy.Tensor_out", Kind::kSplit},
    {"aten::split_with_sizes_copy.out", Kind::kSplit},
    {"aten::squeeze_copy.dim_out", Kind::kReshape},
    {"aten::squeeze_copy.dims_out", Kind::kReshape},
    {"aten::t_copy.out", Kind::kTranspose},
    {"aten::transpose_copy.int_out", Kind::kTranspose},
    {"aten::unbind_copy.int_out", Kind::kUnbind},
    {"aten::unfold_copy.out", Kind::kUnfold},
    {"aten::unsqueeze_copy.out", Kind::kReshape},
    {"aten::view_copy.out", Kind::kReshape},
    {"et_copy::_d2h_copy.out", Kind::kAlias},
    {"et_copy::_h2d_copy.out", Kind::kAlias},
    {"executorch_prim::et_view.default", Kind::kReshape},
    {"llama::fallback.out", Kind::kAlias},
};

static_assert(std::ranges::all_of(kViews, [](const auto& view) {
  return view.name.flags & traits::kView;
}));
static_assert(std::ranges::count_if(standard::kOperators, [](const Schema& schema) {
                return schema.flags & traits::kView;
              }) == std::ssize(kViews));

std::optional<Kind> KindOf(const Node& node) {
  for (const auto& [name, kind] : kViews) {
    if (node.Calls(name)) return kind;
  }
  return std::nullopt;
}

// Whether it fits the shape, in a memory small enough that no arithmetic on it can overflow.
bool IsSane(const EagerLayout& layout, const Dims& sizes) {
  if (layout.strides.size() != sizes.size()) return false;
  __int128 last = layout.backing ? layout.backing->offset.value_or(0) : 0;
  if (last < 0) return false;
  for (int axis = 0; axis < sizes.size(); ++axis) {
    if (layout.strides[axis] < 0 || layout.strides[axis] > kMaxBytes) return false;
    last += __int128{layout.strides[axis]} * std::max<int64_t>(sizes[axis] - 1, 0);
  }
  return last <= kMaxBytes;
}

// One output of a view. Arguments that make no sense give no layout, and the kernel refuses them.
class View {
 public:
  // `start` is where the output begins along the axis that a split or an unbind cuts.
  View(const Graph& graph, const Node& node, Kind kind, size_t output, int64_t start, int version)
      : graph_(graph),
        node_(node),
        kind_(kind),
        start_(start),
        version_(version),
        from_(*graph.tensor(node.inputs[0])->shape),
        to_(*graph.tensor(node.outputs[output])->shape) {}

  EagerLayouts Of(const EagerLayouts& input) const {
    if (input.candidates.empty()) {
      if (!input.fills_memory || !ShowsEachElementOnce()) return {};
      return EagerLayouts::DenseInAnyOrder(to_.sizes);
    }
    std::optional<EagerLayouts> result;
    for (const EagerLayout& candidate : input.candidates) {
      const std::optional<EagerLayout> layout = Of(candidate);
      // Eager would have refused the view, so that was not the layout.
      if (!layout && kind_ == Kind::kReshape && keeps_count()) continue;
      if (!layout || !IsSane(*layout, to_.sizes)) return {};
      const EagerLayouts one{.candidates = {*layout}};
      if (!result) result = one;
      result->Add(to_.sizes, one);
    }
    // With no layout left, there was a copy that the exporter took for needless.
    if (!result) return is_static() ? EagerLayouts::Dense(to_.sizes) : EagerLayouts{};
    result->is_as_traced = input.is_as_traced && KeepsRowMajorOrder();
    return *result;
  }

  std::optional<int> Axis(std::string_view argument) const {
    return Wrapped(ConstantInt(graph_, node_.input(argument)));
  }

 private:
  std::optional<int> Wrapped(std::optional<int64_t> axis) const {
    const int rank = from_.sizes.size();
    if (!axis || *axis < -rank || *axis >= rank) return std::nullopt;
    return int(*axis < 0 ? *axis + rank : *axis);
  }
  std::optional<int64_t> Int(std::string_view argument, int64_t if_none = 0) const {
    const ValueId id = node_.input(argument);
    return graph_.IsNone(id) ? if_none : ConstantInt(graph_, id);
  }
  bool is_static() const { return !from_.is_dynamic && !to_.is_dynamic; }
  // Bounds may have different products where the sizes themselves never do.
  bool keeps_count() const { return Product(from_.sizes) == Product(to_.sizes); }

  bool ShowsEachElementOnce() const {
    const bool takes_all = is_static() && keeps_count();
    switch (kind_) {
      case Kind::kAlias:
      case Kind::kPermute:
      case Kind::kReshape:
      case Kind::kTranspose: return true;
      case Kind::kAsStrided:
      case Kind::kUnfold: return false;
      case Kind::kSlice:
        return takes_all ||
               (Int("start") == 0 && Int("end", INT64_MAX) == INT64_MAX && Int("step") == 1);
      default: return takes_all;
    }
  }

  // Then operators treat the view as they did the exporter's row-major copy of it.
  bool KeepsRowMajorOrder() const {
    const bool reorders = kind_ == Kind::kAsStrided || kind_ == Kind::kDiagonal ||
                          kind_ == Kind::kPermute || kind_ == Kind::kTranspose ||
                          kind_ == Kind::kUnfold;
    return !reorders && from_.order == Dims::Iota(from_.sizes.size()) && to_.IsRowMajor();
  }

  std::optional<EagerLayout> Of(EagerLayout layout) const {
    if (!layout.backing && !ShowsEachElementOnce()) {
      const std::optional<Dims> order = AxesInOrder(from_.sizes, layout.strides);
      if (!order) return std::nullopt;
      layout.backing = Backing{node_.inputs[0], *order, version_};
    }
    if (layout.backing) layout.backing->is_static &= !from_.is_dynamic;
    if (!Apply(layout)) return std::nullopt;
    return layout;
  }

  bool Apply(EagerLayout& layout) const {
    switch (kind_) {
      case Kind::kAlias: return from_.sizes == to_.sizes;
      case Kind::kAsStrided: return AsStrided(layout);
      case Kind::kDiagonal: return Diagonal(layout);
      case Kind::kExpand: return Expand(layout.strides);
      case Kind::kPermute: return Permute(layout.strides);
      case Kind::kReshape: return Reshape(layout.strides);
      case Kind::kSelect: return Select(layout, Axis("dim"), Int("index"));
      case Kind::kSlice: return Slice(layout, Axis("dim"), Int("start"), Int("step"));
      case Kind::kSplit: return Slice(layout, Axis("dim"), SplitStart(), 1);
      case Kind::kTranspose: return Transpose(layout.strides);
      case Kind::kUnbind: return Select(layout, Axis("dim"), start_);
      case Kind::kUnfold: return Unfold(layout.strides);
    }
    return false;
  }

  std::optional<int64_t> SplitStart() const {
    const char* sizes = node_.Calls("aten::split_copy.Tensor_out") ? "split_size" : "split_sizes";
    if (start_ > 0 && !graph_.IsConstant(node_.input(sizes))) return std::nullopt;
    return start_;
  }

  // Moves the first element along an axis, to a position that may count from the end.
  void Advance(EagerLayout& layout, int axis, std::optional<int64_t> position) const {
    if (position == 0 || !layout.backing || !layout.backing->offset) return;
    if (!position || !layout.backing->is_static) return layout.backing->offset.reset();
    const int64_t size = from_.sizes[axis];
    const int64_t steps = *position < 0 ? *position + size : *position;
    *layout.backing->offset += std::clamp<int64_t>(steps, 0, size) * layout.strides[axis];
  }

  // A step past the end of the axis is never taken.
  int64_t Step(int axis, int64_t step) const {
    return step > 0 && step < from_.sizes[axis] ? step : 1;
  }

  bool Slice(EagerLayout& layout, std::optional<int> axis, std::optional<int64_t> start,
             std::optional<int64_t> step) const {
    if (!axis || !step) return false;
    Advance(layout, *axis, start);
    layout.strides[*axis] *= Step(*axis, *step);
    return true;
  }

  bool Select(EagerLayout& layout, std::optional<int> axis, std::optional<int64_t> index) const {
    if (!axis) return false;
    Advance(layout, *axis, index);
    layout.strides.erase(*axis);
    return true;
  }

  bool Diagonal(EagerLayout& layout) const {
    const std::optional<int> rows = Axis("dim1"), columns = Axis("dim2");
    const std::optional<int64_t> shift = Int("offset");
    if (!rows || !columns || rows == columns || !shift) return false;
    Advance(layout, *shift < 0 ? *rows : *columns, std::abs(std::max(*shift, -kMaxBytes)));
    const int64_t stride = layout.strides[*rows] + layout.strides[*columns];
    layout.strides.erase(std::max(*rows, *columns));
    layout.strides.erase(std::min(*rows, *columns));
    layout.strides.push_back(stride);
    return true;
  }

  bool Unfold(Dims& strides) const {
    const std::optional<int> axis = Axis("dimension");
    const std::optional<int64_t> step = Int("step");
    if (!axis || !step) return false;
    strides.push_back(strides[*axis]);
    strides[*axis] *= Step(*axis, *step);
    return true;
  }

  bool Expand(Dims& strides) const {
    for (int axis = 0; axis < strides.size(); ++axis) {
      if (from_.sizes[axis] == 1) strides[axis] = 0;
    }
    while (strides.size() < to_.sizes.size()) strides.insert(0, 0);
    return true;
  }

  bool Permute(Dims& strides) const {
    const std::optional<Dims> axes = ConstantInts(graph_, node_.input("dims"));
    if (!axes) return false;
    Dims permuted;
    for (const int64_t given : *axes) {
      const std::optional<int> axis = Wrapped(given);
      if (!axis) return false;
      permuted.push_back(strides[*axis]);
    }
    strides = permuted;
    return true;
  }

  bool Transpose(Dims& strides) const {
    if (strides.size() < 2) return true;
    const bool names_axes = node_.Calls("aten::transpose_copy.int_out");
    const std::optional<int> a = names_axes ? Axis("dim0") : 0, b = names_axes ? Axis("dim1") : 1;
    if (a && b) std::swap(strides[*a], strides[*b]);
    return a && b;
  }

  // No axis of the view may reach across a seam, where the elements stop being evenly spaced.
  bool Reshape(Dims& strides) const {
    const Dims old_positions = DenseStrides(from_.sizes), positions = DenseStrides(to_.sizes);
    Dims reshaped = positions;
    int64_t next_stride = 1;
    for (int old = strides.size() - 1; old >= 0; --old) {
      if (from_.sizes[old] <= 1) continue;
      const bool is_seam = strides[old] != next_stride;
      next_stride = strides[old] * from_.sizes[old];
      if (!is_seam) continue;
      if (!keeps_count() || !std::ranges::count(positions, old_positions[old])) return false;
      for (int axis = 0; axis < positions.size(); ++axis) {
        const __int128 stride = __int128{positions[axis] / old_positions[old]} * strides[old];
        if (positions[axis] >= old_positions[old] && to_.sizes[axis] > 1)
          reshaped[axis] = int64_t(std::min<__int128>(stride, INT64_MAX));
      }
    }
    strides = reshaped;
    return true;
  }

  bool AsStrided(EagerLayout& layout) const {
    const std::optional<Dims> strides = ConstantInts(graph_, node_.input("stride"));
    if (!strides) return false;
    layout.strides = *strides;
    if (!graph_.IsNone(node_.input("storage_offset")))
      layout.backing->offset = Int("storage_offset");
    return true;
  }

  const Graph& graph_;
  const Node& node_;
  const Kind kind_;
  const int64_t start_;
  const int version_;
  const DeclaredShape& from_;
  const DeclaredShape& to_;
};

}  // namespace

std::vector<EagerLayouts> LayoutsOfViews(const Graph& graph, const Node& view,
                                         const EagerLayouts& input, int version) {
  if (!KindOf(view)) return {};
  const Kind kind = *KindOf(view);
  std::vector<EagerLayouts> layouts;
  int64_t start = 0;
  for (size_t output = 0; output < view.outputs.size(); ++output) {
    const View part(graph, view, kind, output, start, version);
    layouts.push_back(part.Of(input));
    const Dims& sizes = graph.tensor(view.outputs[output])->shape->sizes;
    const std::optional<int> axis = kind == Kind::kSplit ? part.Axis("dim") : std::nullopt;
    start += axis && *axis < sizes.size() ? sizes[*axis] : 1;
  }
  return layouts;
}

std::optional<int64_t> ConstantInt(const Graph& graph, ValueId id) {
  const Value& value = graph.values[id];
  if (value.kind() != PTERUN_KIND_INT || !graph.IsConstant(id)) return std::nullopt;
  return value.literal.as.integer;
}

std::optional<Dims> ConstantInts(const Graph& graph, ValueId id) {
  const Value& list = graph.values[id];
  if (list.kind() != PTERUN_KIND_LIST || list.items.size() > PTERUN_MAX_RANK) return std::nullopt;
  Dims numbers;
  for (const ValueId item : list.items) {
    const std::optional<int64_t> number = ConstantInt(graph, item);
    if (!number) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace pterun
