#include "kernels/passes/scaling.h"

#include <cmath>
#include <functional>

namespace pterun::cpu {
namespace {

using enum chain::Op;

// Of some numbers' sizes, and of 1. The least is not zero. Both are NaN if a number is.
struct Bound {
  double least = 1, most = 1;

  void Include(double number) {
    const double size = std::abs(number);
    if (size > most || std::isnan(size)) most = size;
    if ((size < least && size > 0) || std::isnan(size)) least = size;
  }
};

// Of function(element) over a constant, which may be none.
template <typename Function = std::identity>
Bound BoundOf(const Graph& graph, ValueId id, const Function& function = {}) {
  Bound bound;
  if (graph.IsNone(id)) return bound;
  if (graph.Floats(id).empty()) bound.Include(NAN);
  for (const float element : graph.Floats(id)) bound.Include(function(element));
  return bound;
}

Bound BoundOf(const Graph& graph, const Formula::Term& term) {
  if (term.tensor != Formula::kNoTensor) return BoundOf(graph, term.tensor);
  Bound bound;
  bound.Include(term.constant);
  return bound;
}

}  // namespace

std::optional<Scaling> Scaling::Of(const Graph& graph, const Node& node) {
  if (IsConstantBatchNorm(graph, node)) return Scaling{node.input("input"), &node};
  const std::optional<Formula> formula = FormulaOf(graph, node);
  if (!formula || formula->terms.size() != 1 || !graph.IsStable(node.outputs[0])) return {};
  Scaling scaling{formula->start, nullptr, formula->terms[0]};
  auto& [op, tensor, number] = scaling.term;
  if (op != kMultiply && op != kAdd && op != kSubtract && op != kSubtractFrom) return {};
  if (tensor == Formula::kNoTensor || graph.IsConstant(tensor)) return scaling;
  if (!graph.IsConstant(scaling.input)) return {};
  std::swap(scaling.input, tensor);
  op = *Mirrored(op);
  return scaling;
}

bool Scaling::Fits(const Graph& graph, const Channels& channels) const {
  if (norm) {
    if (channels.axis != 1) return false;
    return std::ranges::all_of(
        std::array{"weight", "bias", "running_mean", "running_var"}, [&](const char* name) {
          const ValueId id = norm->input(name);
          return graph.IsNone(id) || graph.StaticSizes(id) == Dims{channels.count};
        });
  }
  if (term.tensor == Formula::kNoTensor) return true;
  Dims sizes = graph.StaticSizes(term.tensor);
  const int channel_axis = sizes.size() + channels.axis - channels.rank;
  if (sizes.size() > channels.rank) return false;
  if (channel_axis >= 0 && sizes[channel_axis] == channels.count) sizes[channel_axis] = 1;
  return Product(sizes) == 1;
}

Magnitudes::Magnitudes(const Graph& graph, ValueId bias) : most_bias_(BoundOf(graph, bias).most) {}

void Magnitudes::Append(const Graph& graph, const Scaling& scaling) {
  const auto multiply = [&](const Bound& bound) {
    most_factor_ *= bound.most;
    least_factor_ *= bound.least;
    most_bias_ *= bound.most;
  };
  if (const Node* const norm = scaling.norm) {
    const double epsilon = graph.Number(norm->input("eps")).value_or(NAN);
    most_bias_ += BoundOf(graph, norm->input("running_mean")).most;
    multiply(BoundOf(graph, norm->input("running_var"),
                     [&](double variance) { return 1 / std::sqrt(variance + epsilon); }));
    multiply(BoundOf(graph, norm->input("weight")));
    most_bias_ += BoundOf(graph, norm->input("bias")).most;
    ++multiplications_;
  } else if (scaling.term.op == kMultiply) {
    multiply(BoundOf(graph, scaling.term));
    ++multiplications_;
  } else {
    most_bias_ += BoundOf(graph, scaling.term).most;
  }
}

void Magnitudes::Add(const Magnitudes& other) {
  most_factor_ += other.most_factor_;
  least_factor_ = std::min(least_factor_, other.least_factor_);
  multiplications_ = std::max(multiplications_, other.multiplications_);
  most_bias_ += other.most_bias_;
}

// A trained norm often has a factor that is all but zero. By itself that is as the file has it.
bool Magnitudes::IsSafe(double factor_limit) const {
  return most_factor_ < factor_limit && most_bias_ < 0x1p120 &&
         (multiplications_ < 2 || least_factor_ > 0x1p-120);
}

void Finish::Append(Graph& graph, const Node& place, const Scaling& scaling, int64_t channels,
                    bool shifts) {
  Node call = graph.CallFor(
      place, FindOperator(fused::kFoldScaling),
      {{"channels", graph.AddInt(channels)}, {"product_factors", factors}, {"product_bias", bias}},
      {graph.AddTensor(PTERUN_FLOAT32), graph.AddTensor(PTERUN_FLOAT32)});
  if (scaling.norm) {
    for (const char* name : {"weight", "bias", "running_mean", "running_var", "eps"}) {
      call.input(name) = scaling.norm->input(name);
    }
  } else {
    const auto [op, tensor, number] = scaling.term;
    call.input(op == kMultiply   ? "weight"
               : op == kSubtract ? "running_mean"
                                 : "bias") =
        tensor == Formula::kNoTensor ? graph.AddDouble(number) : tensor;
    if (op == kSubtractFrom) call.input("weight") = graph.AddInt(-1);
  }
  if (!shifts) call.input("running_mean") = call.input("bias") = graph.None();
  graph.InsertBefore(place, call);
  *this = {call.outputs[0], call.outputs[1]};
}

}  // namespace pterun::cpu
