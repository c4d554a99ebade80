#pragma once

#include <deque>
#include <vector>

#include "runtime/reader/source.h"

namespace pterun {

// A .bpte, which wraps a .pte and some calls with their right answers. Its bytes are the .pte's.
class Bundle : public Source {
 public:
  // Gives any other file back as it is.
  static std::unique_ptr<Source> Unwrap(std::unique_ptr<Source> file);

  explicit Bundle(std::unique_ptr<Source> file);

  void CheckUnchanged() const override { file_->CheckUnchanged(); }
  void Evict(ByteSpan part) const override { file_->Evict(part); }
  std::span<const pterun_bundled_case> cases() const override { return cases_; }

 private:
  std::unique_ptr<Source> file_;
  std::deque<pterun_tensor> tensors_;
  std::deque<std::vector<pterun_value>> values_;
  std::vector<pterun_bundled_case> cases_;
};

}  // namespace pterun
