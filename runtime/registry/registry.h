// The process's operator table and backend table.
#pragma once

#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>

#include "pterun/plugin.h"

namespace pterun {

// Thread-safe. Entries are never moved or removed, so pointers to them stay valid.
template <typename Declaration>
class Registry {
 public:
  void Add(const Declaration& declaration);
  const Declaration* Find(std::string_view name) const;
  const char* NameAt(size_t index) const;

 private:
  struct Entry {
    std::string name;
    Declaration declaration;
  };

  mutable std::mutex mutex_;
  std::deque<Entry> entries_;
  std::unordered_map<std::string_view, const Declaration*> by_name_;
};

Registry<pterun_operator>& OperatorRegistry();
Registry<pterun_backend>& BackendRegistry();

}  // namespace pterun
