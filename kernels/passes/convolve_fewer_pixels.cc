#include <bit>
#include <cmath>
#include <utility>

#include "kernels/passes/packed_convolution.h"
#include "kernels/passes/scaling.h"

namespace pterun::cpu {
namespace {

// Writing an element and reading it back takes about as long as so many multiply-adds.
constexpr double kElementPrice = 30;

bool CanMove(const Graph& graph, const Node& node) {
  return IsPointwise(graph, node) && IsPlainConvolution(graph, node) &&
         WeightSizesOf(graph, node).size() == 4 && graph.ReadsStableValues(node);
}

// As declared, and 0 if it is no image.
double PixelsOf(const Graph& graph, ValueId id) {
  const Shape* shape = graph.ShapeOf(id);
  return shape && shape->sizes.size() == 4 ? double(shape->sizes[2]) * double(shape->sizes[3]) : 0;
}

// Whether it averages whole windows of a power of two. Their weights are then exact, and so cannot
// add up to more than 1.
std::optional<Dims> WindowOf(const Graph& graph, const Node& pool) {
  constexpr double kLongestSide = 8;
  const std::vector<ValueId>& sides = graph.Items(pool.input("kernel_size"));
  if (graph.OutputDType(pool) != PTERUN_FLOAT32 || sides.empty() || sides.size() > 2 ||
      !graph.ReadsStableValues(pool) || !AreAll(graph, graph.Items(pool.input("padding")), 0) ||
      !graph.IsFalse(pool.input("ceil_mode")) || !graph.IsNone(pool.input("divisor_override"))) {
    return std::nullopt;
  }
  Dims window;
  for (const ValueId id : {sides.front(), sides.back()}) {
    const double side = graph.Number(id).value_or(0);
    if (!(side >= 1 && side <= kLongestSide) || !std::has_single_bit(unsigned(side))) return {};
    window.push_back(int64_t(side));
  }
  return window;
}

// The average goes first, as a depthwise convolution. A plain sum of the inputs might overflow.
void PoolFirst(Graph& graph, Node& convolution, Node& pool) {
  const Operator* const full = FindOperator("aten::full.out");
  const Node* const packing = PackingOf(graph, convolution);
  const std::optional<Dims> window = WindowOf(graph, pool);
  if (!full || !packing || !window) return;
  Dims sizes = WeightSizesOf(graph, convolution);
  const double inputs = double(sizes[1]), outputs = double(sizes[0]);
  const double before = PixelsOf(graph, convolution.outputs[0]),
               after = PixelsOf(graph, pool.outputs[0]);
  if (after == 0 || before < 2 * after ||
      (before - after) * inputs * outputs <= before * (inputs - outputs) * kElementPrice / 2) {
    return;
  }
  sizes = {sizes[1], 1, (*window)[0], (*window)[1]};
  const ValueId weight =
      graph.InsertCall(pool, full,
                       {{"size", graph.AddInts(sizes)},
                        {"fill_value", graph.AddDouble(1.0 / double(Product(*window)))}},
                       PTERUN_FLOAT32);
  Node average = convolution, its_packing = *packing;
  average.input("groups") = its_packing.input("groups") = graph.AddInt(sizes[0]);
  average.input("allows_bfloat16") = its_packing.input("allows_bfloat16") = graph.AddBool(false);
  average.input("factors") = average.input("bias") = graph.None();
  average.input("stride") =
      graph.Items(pool.input("stride")).empty() ? graph.AddInts(*window) : pool.input("stride");
  average.input("dilation") = graph.AddInts(Dims{1});
  average.outputs = {convolution.input("input") = graph.AddTensor(PTERUN_FLOAT32)};
  graph.InsertBefore(pool, WithWeight(graph, pool, average, its_packing, weight, sizes));
  convolution.outputs = pool.outputs;
  pool = std::exchange(convolution, {});
}

// Takes a convolution of enlarged images, alone or joined with others, apart into one for each.
class Splitter {
 public:
  Splitter(Graph& graph, int index)
      : graph_(graph),
        index_(index),
        convolution_(graph.nodes[index]),
        packing_(PackingOf(graph, convolution_)),
        sizes_(WeightSizesOf(graph, convolution_)) {}

  void EnlargeLast() {
    if (!packing_ || !slice_ || !join_ || !add_ || !FindParts() ||
        std::ranges::count(parts_, nullptr, &Part::enlargement) == std::ssize(parts_)) {
      return;
    }
    // Interpolation would make NaN of an infinite bias. One beside factors has been bounded.
    if (graph_.IsNone(convolution_.input("factors")) &&
        !Magnitudes(graph_, convolution_.input("bias")).IsSafe(INFINITY)) {
      return;
    }
    std::vector<ValueId> images, weights;
    int64_t inputs = 0;
    for (const Part& part : parts_) {
      if (part.enlargement) continue;
      images.push_back(part.image);
      weights.push_back(WeightOf(part));
      inputs += part.channels;
    }
    std::vector<Node> terms;
    for (const Part& part : parts_) {
      if (!part.enlargement) continue;
      Node term = *part.enlargement;
      const bool takes_bias = terms.empty() && images.empty();
      term.input("input") =
          Insert(Convolution(term.input("input"), WeightOf(part), part.channels, takes_bias));
      terms.push_back(term);
    }
    // Last, so that it can take the others' sum as its residual.
    if (inputs > 0) terms.push_back(Convolution(Join(images), Join(weights), inputs, true));
    Node sum = terms[0];
    for (const Node& term : std::span(terms).subspan(1)) {
      sum = graph_.CallFor(
          convolution_, add_,
          {{"self", Insert(sum)}, {"other", Insert(term)}, {"alpha", graph_.AddInt(1)}}, {});
    }
    sum.outputs = convolution_.outputs;
    convolution_ = sum;
    *packing_ = {};
  }

 private:
  struct Part {
    ValueId image;
    int64_t first_channel;
    int64_t channels;
    const Node* enlargement;  // If it gives the image, and had better come last.
  };

  // Of a value that nothing else reads.
  const Node* SourceOf(ValueId id) const {
    const int source = graph_.reads(id) == 1 ? graph_.DefinitionInBlockOf(index_, id) : -1;
    return source >= 0 && graph_.ReadsStableValues(graph_.nodes[source]) ? &graph_.nodes[source]
                                                                         : nullptr;
  }

  // 0 unless it is known to have the other's shape but for those. A sum would broadcast what the
  // join refuses.
  int64_t ChannelsOf(ValueId image, ValueId other) const {
    Dims sizes = graph_.StaticSizes(image);
    const Dims others = graph_.StaticSizes(other);
    if (sizes.size() != 4 || others.size() != 4) return 0;
    const int64_t channels = std::exchange(sizes[1], others[1]);
    return sizes == others ? channels : 0;
  }

  bool FindParts() {
    std::vector images{convolution_.input("input")};
    const Node* const join = SourceOf(images[0]);
    if (join && join->Calls("aten::cat.out") && graph_.Number(join->input("dim")) == 1.0) {
      images = graph_.Items(join->input("tensors"));
    }
    int64_t first = 0;
    for (const ValueId image : images) {
      const int64_t channels = images.size() > 1 ? ChannelsOf(image, images[0]) : sizes_[1];
      if (channels < 1 || channels > sizes_[1] || graph_.DTypeOf(image) != PTERUN_FLOAT32) {
        return false;
      }
      const Node* const source = SourceOf(image);
      const bool pays = source && PaysToEnlargeLast(*source, double(channels));
      parts_.push_back({image, first, channels, pays ? source : nullptr});
      first += channels;
    }
    return first == sizes_[1];
  }

  bool PaysToEnlargeLast(const Node& node, double inputs) const {
    if (!node.Calls("aten::upsample_bilinear2d.vec_out") &&
        !node.Calls("aten::upsample_nearest2d.vec_out")) {
      return false;
    }
    const double small = PixelsOf(graph_, node.input("input")),
                 large = PixelsOf(graph_, node.outputs[0]), outputs = double(sizes_[0]);
    return small > 0 && large >= 2 * small &&
           (large - small) * inputs * outputs > 2 * large * (outputs - inputs) * kElementPrice;
  }

  ValueId WeightOf(const Part& part) {
    if (part.channels == sizes_[1]) return packing_->input("weight");
    return graph_.InsertCall(convolution_, slice_,
                             {{"self", packing_->input("weight")},
                              {"dim", graph_.AddInt(1)},
                              {"start", graph_.AddInt(part.first_channel)},
                              {"end", graph_.AddInt(part.first_channel + part.channels)},
                              {"step", graph_.AddInt(1)}},
                             PTERUN_FLOAT32);
  }

  ValueId Join(const std::vector<ValueId>& tensors) {
    if (tensors.size() == 1) return tensors[0];
    return graph_.InsertCall(convolution_, join_,
                             {{"tensors", graph_.AddList(tensors)}, {"dim", graph_.AddInt(1)}},
                             PTERUN_FLOAT32);
  }

  Node Convolution(ValueId image, ValueId weight, int64_t inputs, bool takes_bias) {
    Node call = WithWeight(graph_, convolution_, convolution_, *packing_, weight,
                           {sizes_[0], inputs, 1, 1});
    call.input("input") = image;
    if (!takes_bias) call.input("bias") = graph_.None();
    return call;
  }

  ValueId Insert(Node call) {
    call.outputs = {graph_.AddTensor(PTERUN_FLOAT32)};
    graph_.InsertBefore(convolution_, call);
    return call.outputs[0];
  }

  Graph& graph_;
  const int index_;
  Node& convolution_;
  Node* const packing_;
  const Dims sizes_;  // Of its weight.
  const Operator* const slice_ = FindOperator("aten::slice_copy.Tensor_out");
  const Operator* const join_ = FindOperator("aten::cat.out");
  const Operator* const add_ = FindOperator("aten::add.out");
  std::vector<Part> parts_;
};

}  // namespace

void ConvolveFewerPixels(Graph& graph) {
  // Backwards, so that no call is met in the place that it has moved to.
  for (int index = int(graph.nodes.size()) - 1; index >= 0; --index) {
    Node& node = graph.nodes[index];
    if (!CanMove(graph, node)) continue;
    const int reader = graph.SoleReader(node.outputs[0]);
    if (reader >= 0 && graph.nodes[reader].Calls("aten::avg_pool2d.out")) {
      PoolFirst(graph, node, graph.nodes[reader]);
    } else {
      Splitter(graph, index).EnlargeLast();
    }
  }
}

}  // namespace pterun::cpu
