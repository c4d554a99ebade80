#include "runtime/graph/usage.h"
#include "runtime/passes/passes.h"
#include "runtime/registry/registry.h"

namespace pterun {
namespace {

// The numbers of a constant tensor of one axis, whose elements are T.
template <typename T>
std::vector<T> Elements(const TensorValue& tensor) {
  const auto* first =
      reinterpret_cast<const T*>(tensor.storage->bytes().data() + tensor.byte_offset);
  std::vector<T> numbers(tensor.shape->sizes[0]);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = first[i * tensor.strides[0]];
  return numbers;
}

// Walks back from a float32 product's weight, over transposes and one widening, to an int8 constant
// of shape [N, K].
class Matcher {
 public:
  Matcher(Graph& graph, const Usage& usage) : graph_(graph), usage_(usage) {}

  void Rewrite(Node& node, const pterun_operator* linear) {
    const bool is_linear = node.Calls("aten::linear.out"), adds = node.Calls("aten::addmm.out");
    if (!is_linear && !adds && !node.Calls("aten::mm.out")) return;
    const ValueId input = node.input(is_linear ? "input" : adds ? "mat1" : "self");
    if (!Is(input, PTERUN_FLOAT32) || node.outputs.size() != 1 ||
        !Is(node.outputs[0], PTERUN_FLOAT32) ||
        !Match(node.input(is_linear ? "weight" : "mat2"), !is_linear)) {
      return;
    }
    const Dims sizes = graph_.tensor(weight_)->shape->sizes;
    const ValueId bias = is_linear ? node.input("bias") : adds ? node.input("self") : -1;
    const bool has_bias = bias >= 0 && !graph_.IsNone(bias);
    if (has_bias && !(Is(bias, PTERUN_FLOAT32) && IsConstantOf(bias, Dims{sizes[0]}))) return;
    if (adds && (graph_.ConstantNumber(node.input("beta")) != 1.0 ||
                 graph_.ConstantNumber(node.input("alpha")) != 1.0)) {
      return;
    }
    const std::optional<std::vector<float>> scales = Scales(sizes[0]);
    if (!scales) return;
    node.op = linear;
    node.inputs.assign(linear->input_count, graph_.AddNone());
    node.input("input") = input;
    node.input("weight") = weight_;
    node.input("scales") = AddColumn(*scales);
    if (has_bias) node.input("bias") = bias;
    node.input("in_features") = graph_.AddInt(sizes[1]);
    node.input("rounded_axes") = graph_.AddInt(0);
  }

 private:
  bool Is(ValueId id, DType dtype) const {
    return graph_.tensor(id) && graph_.tensor(id)->dtype == dtype;
  }

  bool IsConstantOf(ValueId id, const Dims& sizes) const {
    const TensorValue* tensor = graph_.tensor(id);
    return tensor && graph_.IsConstant(id) && tensor->storage && tensor->shape->sizes == sizes;
  }

  bool Transposes(const Node& node) const {
    if (node.Calls("aten::t_copy.out")) return true;
    if (!node.Calls("aten::permute_copy.out")) return false;
    const std::vector<ValueId>& axes = graph_.values[node.input("dims")].items;
    return axes.size() == 2 && graph_.ConstantNumber(axes[0]) == 1.0 &&
           graph_.ConstantNumber(axes[1]) == 0.0;
  }

  bool Match(ValueId id, bool is_transposed) {
    constexpr int kMostSteps = 3;
    for (int step = 0; step < kMostSteps && !graph_.IsConstant(id); ++step) {
      const int index = usage_.Definition(id);
      if (index < 0) return false;
      const Node& node = graph_.nodes[index];
      if (Transposes(node)) {
        is_transposed = !is_transposed;
      } else if (widening_ || node.inputs.empty() || !Is(id, PTERUN_FLOAT32)) {
        return false;
      } else {
        widening_ = &node;
        widens_transposed_ = is_transposed;
      }
      id = node.inputs[0];
    }
    weight_ = id;
    if (!widening_ || is_transposed || !graph_.IsConstant(id) || !Is(id, PTERUN_INT8)) return false;
    const Dims& sizes = graph_.tensor(id)->shape->sizes;
    return sizes.size() == 2 && Product(sizes) > 0;
  }

  // One for each row or for all, if that is all that the widening does.
  std::optional<std::vector<float>> Scales(int64_t rows) const {
    const Node& node = *widening_;
    if (node.Has(traits::kCopy)) return std::vector{1.0f};
    if (node.Calls("quantized_decomposed::dequantize_per_tensor.out")) {
      const std::optional<double> scale = graph_.ConstantNumber(node.input("scale"));
      if (!scale || graph_.ConstantNumber(node.input("zero_point")) != 0.0) return std::nullopt;
      return std::vector{float(*scale)};
    }
    if (!node.Calls("quantized_decomposed::dequantize_per_channel.out") || widens_transposed_ ||
        graph_.ConstantNumber(node.input("axis")) != 0.0 ||
        !IsConstantOf(node.input("scales"), Dims{rows}) ||
        !AreZeros(node.input("zero_points"), rows)) {
      return std::nullopt;
    }
    const TensorValue& scales = *graph_.tensor(node.input("scales"));
    if (scales.dtype == PTERUN_FLOAT32) return Elements<float>(scales);
    if (scales.dtype != PTERUN_FLOAT64) return std::nullopt;
    const std::vector<double> wide = Elements<double>(scales);
    return std::vector<float>(wide.begin(), wide.end());
  }

  bool AreZeros(ValueId id, int64_t count) const {
    if (graph_.IsNone(id)) return true;
    if (!IsConstantOf(id, Dims{count})) return false;
    const TensorValue& tensor = *graph_.tensor(id);
    if (tensor.dtype == PTERUN_INT32)
      return std::ranges::count(Elements<int32_t>(tensor), 0) == count;
    return tensor.dtype == PTERUN_INT64 &&
           std::ranges::count(Elements<int64_t>(tensor), 0) == count;
  }

  ValueId AddColumn(const std::vector<float>& numbers) {
    Buffer buffer(numbers.size() * sizeof(float));
    std::ranges::copy(numbers, reinterpret_cast<float*>(buffer.data()));
    return graph_.AddTensor(Value::Role::kConstant,
                            {.dtype = PTERUN_FLOAT32,
                             .shape = DeclaredShape{Dims{std::ssize(numbers), 1}, Dims{0, 1}},
                             .storage = std::make_shared<Storage>(std::move(buffer)),
                             .strides = Dims{1, 1}});
  }

  Graph& graph_;
  const Usage& usage_;
  ValueId weight_ = -1;
  const Node* widening_ = nullptr;
  bool widens_transposed_ = false;
};

}  // namespace

void KeepInt8Weights(Graph& graph) {
  const pterun_operator* linear =
      OperatorRegistry().Find(OperatorName("pterun::quantized_weight_linear").name);
  if (!linear) return;
  const Usage usage(graph);
  for (Node& node : graph.nodes) Matcher(graph, usage).Rewrite(node, linear);
}

}  // namespace pterun
