#include "kernels/passes/passes.h"
#include "runtime/support/tensor.h"

namespace pterun::cpu {
namespace {

// A batch of matrices that a product reads, and that is only a view of table[index].
struct Gathered {
  ValueId table;
  ValueId index;
  bool swaps_axes;  // Whether the matrices' rows are the table's columns.
  int64_t experts;  // Side by side in each matrix, along the table's rows.
};

// The strides of a view of dense or permuted elements, if it needs no copy.
std::optional<Tensor> Reshaped(const Tensor& from, const Dims& sizes) {
  if (Numel(from) != Product(sizes) || Numel(from) == 0) return std::nullopt;
  Tensor to = DenseTensor(nullptr, from.dtype, sizes);
  int source = from.rank;
  int64_t left = 1, stride = 1;  // Of the run of elements that is being dealt out.
  for (int axis = to.rank - 1; axis >= 0; --axis) {
    while (left % sizes[axis] != 0) {
      if (--source < 0) return std::nullopt;
      if (from.sizes[source] == 1) continue;
      if (left == 1) stride = from.strides[source];
      if (from.strides[source] != stride * left) return std::nullopt;
      left *= from.sizes[source];
    }
    to.strides[axis] = stride;
    stride *= sizes[axis];
    left /= sizes[axis];
  }
  return to;
}

class Matcher {
 public:
  Matcher(const Graph& graph, int product) : graph_(graph), product_(product) {}

  std::optional<Gathered> Match(ValueId operand) {
    const std::optional<Tensor> view = LayoutOf(operand, 0);
    if (!view || view->rank != 3) return std::nullopt;
    const Dims table = graph_.StaticSizes(table_);
    for (const int rows : {1, 2}) {
      const int columns = 3 - rows;
      const bool is_whole =
          view->sizes[columns] == table[2] && view->strides[columns] == 1 &&
          view->sizes[rows] % table[1] == 0 && view->strides[rows] == table[2] &&
          (view->sizes[0] == 1 || view->strides[0] == view->sizes[rows] * table[2]);
      if (is_whole) return Gathered{table_, index_, rows == 2, view->sizes[rows] / table[1]};
    }
    return std::nullopt;
  }

 private:
  // Where its elements would lie in the result of the indexing.
  std::optional<Tensor> LayoutOf(ValueId id, int depth) {
    constexpr int kMostViews = 8;
    const int index = graph_.DefinitionInBlockOf(product_, id);
    if (index < 0 || graph_.reads(id) != 1 || depth > kMostViews) return std::nullopt;
    const Node& node = graph_.nodes[index];
    if (!node.op || !graph_.ReadsStableValues(node)) return std::nullopt;
    const Shape* shape = graph_.ShapeOf(id);
    if (node.Calls("aten::index.Tensor_out")) {
      if (!shape || !PicksExperts(node)) return std::nullopt;
      return DenseTensor(nullptr, PTERUN_FLOAT32, shape->sizes);
    }
    const bool permutes = node.Calls("aten::permute_copy.out");
    const bool reshapes = node.Has(traits::kReshape) || node.Calls("aten::unsqueeze_copy.out") ||
                          node.Calls("aten::expand_copy.out");
    if (!permutes && !reshapes) return std::nullopt;
    const std::optional<Tensor> source = LayoutOf(node.inputs[0], depth + 1);
    if (!source) return std::nullopt;
    if (permutes) return Permuted(*source, graph_.Items(node.input("dims")));
    return shape ? Reshaped(*source, shape->sizes) : std::nullopt;
  }

  std::optional<Tensor> Permuted(const Tensor& from, const std::vector<ValueId>& axes) const {
    if (std::ssize(axes) != from.rank) return std::nullopt;
    Tensor to = from;
    for (int i = 0; i < from.rank; ++i) {
      const double given = graph_.Number(axes[i]).value_or(from.rank);
      if (!(given >= -from.rank && given < from.rank)) return std::nullopt;
      const int axis = (int(given) + from.rank) % from.rank;
      to.sizes[i] = from.sizes[axis];
      to.strides[i] = from.strides[axis];
    }
    return to;
  }

  bool PicksExperts(const Node& node) {
    const std::vector<ValueId>& indices = graph_.Items(node.input("indices"));
    table_ = node.input("self");
    const Dims sizes = graph_.StaticSizes(table_);
    if (indices.size() != 1 || !graph_.IsConstant(table_) || sizes.size() != 3) return false;
    index_ = indices[0];
    const std::optional<DType> index_dtype = graph_.DTypeOf(index_);
    return graph_.DTypeOf(table_) == PTERUN_FLOAT32 && Product(sizes) > 0 &&
           sizes[1] % fused::kExpertUnit == 0 && sizes[2] % fused::kExpertUnit == 0 &&
           (index_dtype == PTERUN_INT64 || index_dtype == PTERUN_INT32);
  }

  const Graph& graph_;
  const int product_;
  ValueId table_ = -1;
  ValueId index_ = -1;
};

}  // namespace

void FuseExperts(Graph& graph) {
  const Operator* const op = FindOperator(fused::kExpertProduct);
  for (int index = 0; op && index < std::ssize(graph.nodes); ++index) {
    Node& node = graph.nodes[index];
    for (int side = 0; side < 2 && node.Calls("aten::bmm.out"); ++side) {
      const std::optional<Gathered> weights = Matcher(graph, index).Match(node.inputs[side]);
      if (!weights) continue;
      const bool is_left = side == 0, sums_columns = weights->swaps_axes != is_left;
      if (!sums_columns && weights->experts > 1) continue;
      node = graph.CallFor(node, op,
                           {{"input", node.inputs[1 - side]},
                            {"table", weights->table},
                            {"index", weights->index},
                            {"sums_columns", graph.AddBool(sums_columns)},
                            {"table_is_left", graph.AddBool(is_left)}},
                           node.outputs);
    }
  }
}

}  // namespace pterun::cpu
