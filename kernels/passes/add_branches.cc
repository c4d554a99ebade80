#include "kernels/passes/packed_convolution.h"
#include "kernels/passes/scaling.h"

namespace pterun::cpu {
namespace {

// Bounds the work on a long chain that turns out to be something else.
constexpr size_t kMostParts = 48;
// The sums are smaller than the file's by the factor that they share, and underflow that much
// sooner.
constexpr double kFactorLimit = 0x1p24;

struct Axis {
  double taps, stride, padding, dilation;

  // How many more pixels it would give than it takes, with a stride of 1.
  double excess() const { return 2 * padding - dilation * (taps - 1); }

  // Whether the other's taps are the middle ones of these, at every output.
  bool Holds(const Axis& other) const {
    return stride == other.stride && excess() == other.excess() && other.taps <= taps &&
           int64_t(taps - other.taps) % 2 == 0 && (other.taps == 1 || other.dilation == dilation);
  }
};

// What is not a constant is NaN.
Axis AxisOf(const Graph& graph, const Node& convolution, const Dims& sizes, int axis) {
  const auto setting = [&](const char* name) -> double {
    const std::vector<ValueId>& items = graph.Items(convolution.input(name));
    if (items.size() != 1 && std::ssize(items) != sizes.size() - 2) return NAN;
    return graph.Number(items[axis % items.size()]).value_or(NAN);
  };
  return {double(sizes[2 + axis]), setting("stride"), setting("padding"), setting("dilation")};
}

// The calls that make one value of convolutions of one image, and of that image itself.
class Sum {
 public:
  Sum(Graph& graph, int root) : graph_(graph), root_(root) {}

  void Merge() {
    const auto fits = [&](const Part& part) { return Fits(part); };
    if (!Expand(root_) || !IsWorthMerging() || !std::ranges::all_of(parts_, fits) ||
        !StaysInRange())
      return;
    Node& place = graph_.nodes[root_];
    std::vector<ValueId> weights, factors, biases;
    for (const auto& [weight, finish] : FinishBranches()) {
      weights.push_back(weight);
      factors.push_back(finish.factors);
      biases.push_back(finish.bias);
    }
    std::vector<ValueId> sums(3);
    for (ValueId& id : sums) id = graph_.AddTensor(PTERUN_FLOAT32);
    graph_.InsertBefore(place, graph_.CallFor(place, FindOperator(fused::kAddFilters),
                                              {{"weights", graph_.AddList(weights)},
                                               {"factors", graph_.AddList(factors)},
                                               {"biases", graph_.AddList(biases)},
                                               {"sizes", widest_->input("weight_sizes")}},
                                              sums));
    Node call = WithWeight(graph_, place, *widest_, *PackingOf(graph_, *widest_), sums[0], sizes_);
    call.input("factors") = sums[1];
    call.input("bias") = sums[2];
    call.outputs = {place.outputs[0]};
    for (const Part& part : parts_) {
      if (part.kind == kConvolution) *PackingOf(graph_, *part.node) = {};
      if (part.node) *part.node = {};
    }
    place = std::move(call);
  }

 private:
  enum Kind { kImage, kConvolution, kScaling, kAddition, kSubtraction };
  struct Part {
    Kind kind;
    Node* node = nullptr;
    Scaling scaling{};
  };
  struct Branch {
    ValueId weight;  // None for the image itself.
    Finish finish;
  };

  // These two append the parts that give a value, each after its operands.
  bool Expand(int index) {
    Node& node = graph_.nodes[index];
    if (++visits_ > kMostParts || !graph_.ReadsStableValues(node)) return false;
    if (IsPlainConvolution(graph_, node)) {
      parts_.push_back({kConvolution, &node});
      const Dims sizes = WeightSizesOf(graph_, node);
      if (!widest_ || Product(sizes) > Product(sizes_)) widest_ = &node, sizes_ = sizes;
      return graph_.IsNone(node.input("factors")) && PackingOf(graph_, node) &&
             IsImage(node.input("input"));
    }
    if (const std::optional<Scaling> scaling = Scaling::Of(graph_, node)) {
      if (!ExpandOperand(scaling->input)) return false;
      parts_.push_back({kScaling, &node, *scaling});
      return true;
    }
    const bool adds = node.Calls("aten::add.out");
    if ((!adds && !node.Calls("aten::sub.out")) || !FormulaOf(graph_, node) ||
        !graph_.IsStable(node.outputs[0]) || !ExpandOperand(node.input("self")) ||
        !ExpandOperand(node.input("other"))) {
      return false;
    }
    parts_.push_back({adds ? kAddition : kSubtraction, &node});
    return true;
  }
  bool ExpandOperand(ValueId id) {
    if (graph_.reads(id) != 1) {
      parts_.push_back({kImage});
      return IsImage(id);
    }
    const int source = graph_.DefinitionInBlockOf(root_, id);
    return source >= 0 && Expand(source);
  }
  bool IsImage(ValueId id) {
    if (!image_) image_ = id;
    return id == image_ && graph_.DTypeOf(id) == PTERUN_FLOAT32;
  }

  // A convolution adds one other image at no cost, and in a deep sum that would blur the rest.
  bool IsWorthMerging() const {
    const auto count = [&](Kind kind) { return std::ranges::count(parts_, kind, &Part::kind); };
    if (count(kConvolution) != 1) return count(kConvolution) > 1;
    const auto is_scaled_image = [](const Part& a, const Part& b) {
      return a.kind == kImage && b.kind == kScaling;
    };
    return sizes_[1] == 1 && (count(kImage) > 1 ||
                              std::ranges::adjacent_find(parts_, is_scaled_image) != parts_.end());
  }

  bool Fits(const Part& part) const {
    if (part.kind == kScaling) return part.scaling.Fits(graph_, Channels::OfConvolution(sizes_));
    if (part.kind != kImage && part.kind != kConvolution) return true;
    const double groups = graph_.Number(widest_->input("groups")).value_or(NAN);
    Dims sizes;
    if (part.node) {
      sizes = WeightSizesOf(graph_, *part.node);
      if (sizes.size() != sizes_.size() || sizes[0] != sizes_[0] || sizes[1] != sizes_[1] ||
          graph_.Number(part.node->input("groups")) != groups) {
        return false;
      }
    } else if (double(sizes_[0]) != groups * double(sizes_[1]) ||
               !graph_.IsFalse(widest_->input("allows_bfloat16"))) {
      return false;
    }
    for (int i = 0; i < sizes_.size() - 2; ++i) {
      const Axis axis = part.node ? AxisOf(graph_, *part.node, sizes, i) : Axis{1, 1, 0, 1};
      if (!AxisOf(graph_, *widest_, sizes_, i).Holds(axis)) return false;
    }
    return true;
  }

  bool StaysInRange() const {
    std::vector<Magnitudes> operands;
    for (const auto& [kind, node, scaling] : parts_) {
      if (kind == kImage || kind == kConvolution) {
        operands.emplace_back(graph_, node ? node->input("bias") : graph_.None());
      } else if (kind == kScaling) {
        operands.back().Append(graph_, scaling);
      } else {
        operands.end()[-2].Add(operands.back());
        operands.pop_back();
      }
    }
    return operands[0].IsSafe(kFactorLimit);
  }

  // Gives each branch the scalings that come after it. Of a sum's, the first takes the shift.
  std::vector<Branch> FinishBranches() {
    const ValueId none = graph_.None();
    std::vector<Branch> branches;
    std::vector<size_t> operands;  // Where the branches of each that waits for its reader begin.
    const auto scale_last_operand = [&](const Scaling& scaling) {
      for (size_t i = operands.back(); i < branches.size(); ++i) {
        branches[i].finish.Append(graph_, graph_.nodes[root_], scaling, sizes_[0],
                                  /*shifts=*/i == operands.back());
      }
    };
    for (const auto& [kind, node, scaling] : parts_) {
      if (kind == kImage || kind == kConvolution) operands.push_back(branches.size());
      if (kind == kImage) branches.push_back({none, {none, none}});
      if (kind == kConvolution) {
        branches.push_back(
            {PackingOf(graph_, *node)->input("weight"), {none, node->input("bias")}});
      }
      if (kind == kScaling) scale_last_operand(scaling);
      if (kind == kSubtraction) {
        scale_last_operand({none, nullptr, {chain::Op::kMultiply, Formula::kNoTensor, -1}});
      }
      if (kind == kAddition || kind == kSubtraction) operands.pop_back();
    }
    return branches;
  }

  Graph& graph_;
  const int root_;
  std::vector<Part> parts_;
  size_t visits_ = 0;
  std::optional<ValueId> image_;
  const Node* widest_ = nullptr;
  Dims sizes_;  // Of its weight.
};

}  // namespace

// Backwards, so that each sum is met whole before its parts.
void AddBranches(Graph& graph) {
  if (!FindOperator(fused::kAddFilters) || !FindOperator(fused::kFoldScaling)) return;
  for (int index = int(graph.nodes.size()) - 1; index >= 0; --index) Sum(graph, index).Merge();
}

}  // namespace pterun::cpu
