// A method's border: checking what the caller passes, and making what the caller gets.
#pragma once

#include "runtime/graph/graph.h"

namespace pterun {

// For messages: "input 1 (mask)", and the names of the inputs that have one.
std::string InputLabel(const Graph& graph, size_t index);
std::vector<std::string> NamedInputs(const Graph& graph);

void CheckInputCount(const Graph& graph, size_t count);

// Throws unless `given` can be input number `index`. Returns it, with an int turned into a double
// where the method takes one.
pterun_value CheckInput(const Graph& graph, size_t index, const pterun_value& given);

// A tensor that the caller can own: its description and its elements in one allocation.
class OutputBlock {
 public:
  OutputBlock() = default;
  explicit OutputBlock(int64_t bytes) : buffer_(kHeaderBytes + bytes) {}

  explicit operator bool() const { return buffer_.data(); }
  std::byte* data() const { return buffer_.data() + kHeaderBytes; }
  int64_t bytes() const { return buffer_.size() - kHeaderBytes; }

  // Gives the memory away, described as `tensor`. FreeOutput() takes it back.
  pterun_value Release(const Tensor& tensor);

 private:
  static constexpr int64_t kHeaderBytes = RoundUp(sizeof(Tensor), kAlignment);
  Buffer buffer_;
};

// A copy for the caller to own. A tensor is laid out in `order`.
pterun_value CopyForCaller(const pterun_value& value, DimSpan order);
void FreeOutput(pterun_value& output);

}  // namespace pterun
