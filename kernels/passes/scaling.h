// Calls that multiply each channel by a constant and add another, and the products that can do
// that to their finished sums.
#pragma once

#include "kernels/passes/formula.h"

namespace pterun::cpu {

// Where a product's outputs lie in a tensor.
struct Channels {
  int64_t count;
  int axis;
  int rank;

  static Channels OfConvolution(const Dims& weight_sizes) {
    return {weight_sizes[0], 1, weight_sizes.size()};
  }
};

// A batch norm, or a float32 product, sum or difference with a constant.
struct Scaling {
  static std::optional<Scaling> Of(const Graph& graph, const Node& node);

  // Whether its constants go along these, and add no axis.
  bool Fits(const Graph& graph, const Channels& channels) const;

  ValueId input;
  const Node* norm = nullptr;
  Formula::Term term{};  // If it is no norm.
};

// Bounds the sizes of the factors and the bias that scalings give a product. NaN is not known.
class Magnitudes {
 public:
  // Of a product with this bias, which may be none.
  Magnitudes(const Graph& graph, ValueId bias);

  // The scaling must fit.
  void Append(const Graph& graph, const Scaling& scaling);
  void Add(const Magnitudes& other);

  // Whether the factors are below the limit, and neither they nor the bias can overflow or
  // underflow where the file's own order does not.
  bool IsSafe(double factor_limit) const;

 private:
  double most_factor_ = 1;
  double least_factor_ = 1;  // Other than zero.
  int multiplications_ = 0;
  double most_bias_;
};

// What a product does to its sums. Each may be none.
struct Finish {
  ValueId factors;
  ValueId bias;

  // Inserts the call that works the scaling in, before `place`. Unless `shifts`, it only
  // multiplies.
  void Append(Graph& graph, const Node& place, const Scaling& scaling, int64_t channels,
              bool shifts = true);
};

}  // namespace pterun::cpu
