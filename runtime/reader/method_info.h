#pragma once

#include <deque>
#include <string>
#include <vector>

#include "runtime/reader/call_signature.h"
#include "runtime/reader/container.h"
#include "runtime/reader/pte/program_generated.h"

namespace pterun {

namespace pte = executorch_flatbuffer;

pterun_kind KindOf(const pte::EValue& value);
// A value of any kind but a tensor or a list. A string points into the file.
pterun_value LiteralOf(const pte::EValue& value);
// As the registry has it: "aten::add.out".
std::string NameOf(const pte::Operator& op);

pterun_value_info DescribeTensor(const pte::Tensor& tensor);

// What can be said of a method without loading it. Owns all that get() points to.
class MethodInfo {
 public:
  // Takes what it reads out of `references`, and throws if they run out. `spec_budget` is
  // CallSignature's.
  MethodInfo(const pte::ExecutionPlan& plan, size_t& references, size_t& spec_budget);
  MethodInfo(const MethodInfo&) = delete;

  const pterun_method_info& get() const { return info_; }
  const std::shared_ptr<const CallSignature>& signature() const { return signature_; }

 private:
  void Spend(size_t count);
  const char* Keep(std::string_view text);
  pterun_value_info Describe(const pte::EValue& value);
  std::vector<pterun_value_info> Describe(const pte::ExecutionPlan& plan,
                                          const flatbuffers::Vector<int32_t>* indices);
  void CountCalls(const pte::ExecutionPlan& plan);

  size_t* references_;  // Valid during construction.
  std::deque<std::string> strings_;
  std::vector<pterun_value_info> inputs_;
  std::vector<pterun_value_info> outputs_;
  std::vector<pterun_value_info> attributes_;
  std::vector<pterun_use> operators_;
  std::vector<pterun_use> backends_;
  pterun_method_info info_;
  std::shared_ptr<const CallSignature> signature_;
};

}  // namespace pterun
