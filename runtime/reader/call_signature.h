#pragma once

#include <string>
#include <vector>

#include "runtime/reader/tree_spec.h"

namespace pterun {

// The names and nesting of a method's inputs and outputs. Owns all that get() points to.
//
// A method runs without them, so a spec that cannot be read, or does not fit the method, is as good
// as none.
class CallSignature {
 public:
  // What all of a program's methods may spend on specs and names, in bytes. Many methods can point
  // at one long spec, and many names can start with one long key.
  static constexpr size_t kBudget = 16 << 20;

  CallSignature(const pterun_method_info& method, std::string_view input_spec,
                std::string_view output_spec, size_t& budget);
  CallSignature(const CallSignature&) = delete;

  const pterun_signature& get() const { return signature_; }
  const std::vector<std::string>& input_names() const { return input_names_; }

 private:
  void ReadInputs(const pterun_method_info& method, std::string_view text, size_t& budget);
  void ReadOutputs(const pterun_method_info& method, std::string_view text, size_t& budget);

  std::unique_ptr<TreeSpec> inputs_, outputs_;
  std::vector<std::string> input_names_, output_names_;
  std::vector<const char*> c_input_names_, c_output_names_;
  pterun_signature signature_{};
};

}  // namespace pterun
