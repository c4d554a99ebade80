#pragma once

#include <deque>
#include <vector>

#include "runtime/reader/data_file.h"
#include "runtime/reader/method_info.h"

namespace pterun {

// A verified .pte and its .ptd files. Immutable, so threads may share it.
class Program {
 public:
  Program(const pterun_source& pte, std::span<const pterun_source> data);
  Program(const Program&) = delete;

  const std::deque<MethodInfo>& methods() const { return methods_; }
  // Throws if there is no such method.
  size_t IndexOf(std::string_view name) const;
  const Source& source() const { return container_.source(); }
  int64_t weight_bytes() const { return weight_bytes_; }

  // Throws if there is no such method, or a file has changed since it was opened.
  const pte::ExecutionPlan& Plan(std::string_view name) const;

  struct Bytes {
    const Source* source;
    ByteSpan span;
  };
  // The elements of a constant, or the first contents of a mutable buffer.
  Bytes StoredElements(const pte::Tensor& tensor, const TensorValue& declared) const;
  ByteSpan DelegateBlob(const pte::BackendDelegate& delegate) const;
  // What delegates keep under a key, here or in a .ptd.
  ByteSpan NamedData(std::string_view key) const;
  // Throws unless the bytes lie in one of the program's files.
  Bytes Locate(ByteSpan bytes) const;

  // An upper bound on the list items and arguments of a method that shares none with itself.
  size_t max_references() const { return container_.flatbuffer_size(); }

 private:
  ByteSpan Segment(uint32_t index) const;
  ByteSpan FromOffset(const pte::SubsegmentOffsets& table, uint32_t index) const;
  Bytes FindOutside(std::string_view key, const TensorValue* declared) const;
  Bytes FindElements(const pte::Tensor& tensor, const TensorValue& declared) const;
  void CheckKeys() const;
  int64_t CountWeightBytes() const;

  Container container_;
  const pte::Program& root_;
  std::vector<DataFile> data_;
  std::unordered_map<std::string_view, uint32_t> named_segments_;
  std::deque<MethodInfo> methods_;
  int64_t weight_bytes_;
};

// Whether its elements are in a .ptd.
bool IsExternal(const pte::Tensor& tensor);
bool HasStoredElements(const pte::Tensor& tensor);

}  // namespace pterun
