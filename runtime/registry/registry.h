// The process's tables of operators, backends and passes.
#pragma once

#include <memory>
#include <string_view>

#include "runtime/process/fork.h"
#include "runtime/registry/entries.h"

namespace pterun {

// Thread-safe, and usable before main() and after it. Entries are never moved or removed, so
// pointers to them stay valid.
template <typename Entry>
class Registry {
 public:
  template <typename Declaration>
  void Add(const Declaration& declaration) {
    Insert(std::make_unique<Entry>(declaration));
  }
  const Entry* Find(std::string_view key) const;
  // In the order of registration. Null past the end.
  const Entry* At(size_t index) const;
  const char* NameAt(size_t index) const;

 private:
  struct Table;

  void Insert(std::unique_ptr<Entry> entry);

  mutable BriefMutex mutex_;
  Table* table_ = nullptr;
};

Registry<Operator>& OperatorRegistry();
Registry<Backend>& BackendRegistry();
Registry<DevicePass>& PassRegistry();

// Throws unless it is registered.
const Operator& RequireOperator(std::string_view name);

}  // namespace pterun
