#pragma once

#include <deque>

#include "runtime/reader/method_info.h"

namespace pterun {

// Describes a method's mutable buffers. Owns all that At() points to.
class BufferInfos {
 public:
  // `graph` is as ReadMethod() made it from `plan`.
  BufferInfos(const pte::ExecutionPlan& plan, const Graph& graph);
  BufferInfos(BufferInfos&&) = default;

  // Null past the last.
  const pterun_buffer_info* At(size_t index) const {
    return index < entries_.size() ? &entries_[index].info : nullptr;
  }

 private:
  struct Entry {
    std::string name;
    pterun_value_info value;
    pterun_buffer_info info;
  };
  std::deque<Entry> entries_;
};

}  // namespace pterun
