#pragma once

#include <deque>
#include <vector>

#include "runtime/reader/data_file.h"
#include "runtime/reader/pte/program_generated.h"

namespace pterun {

namespace pte = executorch_flatbuffer;

// A verified .pte and its .ptd files. Immutable, so threads may share it.
class Program {
 public:
  Program(const pterun_source& pte, std::span<const pterun_source> data);
  Program(const Program&) = delete;

  std::span<const pterun_method_info> methods() const { return methods_; }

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
  std::span<const pterun_value_info> Describe(const pte::ExecutionPlan& plan,
                                              const flatbuffers::Vector<int32_t>* indices);

  Container container_;
  const pte::Program& root_;
  std::vector<DataFile> data_;
  std::unordered_map<std::string_view, uint32_t> named_segments_;
  std::vector<pterun_method_info> methods_;
  std::deque<std::string> names_;
  std::deque<std::vector<pterun_value_info>> value_infos_;
};

pterun_kind KindOf(const pte::EValue& value);
// Whether its elements are in a .ptd.
bool IsExternal(const pte::Tensor& tensor);
bool HasStoredElements(const pte::Tensor& tensor);

}  // namespace pterun
