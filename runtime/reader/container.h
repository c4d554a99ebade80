// What .pte and .ptd files share: a flatbuffer with a header spliced in at byte 8, then segments.
#pragma once

#include <optional>

#include "flatbuffers/flatbuffers.h"
#include "runtime/graph/graph.h"
#include "runtime/reader/source.h"

namespace pterun {

enum class FileKind { kProgram, kData };

class Container {
 public:
  // Checks the identifier and the header. If it is some other file, the error says which.
  Container(std::unique_ptr<Source> source, FileKind kind);

  const Source& source() const { return *source_; }

  // Verifies the flatbuffer, that it holds nothing of a newer schema, and that every segment lies
  // in the file.
  template <typename Root>
  const Root& Verified() const {
    flatbuffers::Verifier::Options options;
    options.max_tables = flatbuffer_size_ / sizeof(flatbuffers::uoffset_t);
    if (!flatbuffers::Verifier(start(), flatbuffer_size_, options).VerifyBuffer<Root>(nullptr)) {
      RefuseFirstDataLayout();
      RefuseFlatbuffer();
    }
    const Root& root = *flatbuffers::GetRoot<Root>(start());
    RefuseUnknownParts();
    if (root.segments()) {
      for (const auto* segment : *root.segments()) Segment(segment->offset(), segment->size());
    }
    return root;
  }

  ByteSpan Segment(uint64_t offset, uint64_t size) const;
  size_t flatbuffer_size() const { return flatbuffer_size_; }

 private:
  const uint8_t* start() const { return reinterpret_cast<const uint8_t*>(source_->bytes().data()); }
  void ReadHeader();
  void RequireSize(uint64_t offset, uint64_t size) const;
  // A field of the root table, read before the rest is verified. Null if it is absent or broken.
  std::optional<uint32_t> PeekAtRoot(flatbuffers::voffset_t field) const;
  void RefuseFirstDataLayout() const;
  void RefuseUnknownParts() const;
  [[noreturn]] void RefuseFlatbuffer() const;

  std::unique_ptr<Source> source_;
  FileKind kind_;
  size_t flatbuffer_size_;
  uint64_t segment_base_ = 0;
  bool has_header_ = false;
};

template <typename... Parts>
[[noreturn]] void Malformed(const Parts&... parts) {
  Throw(PTERUN_ERROR_FORMAT, "malformed program: ", parts...);
}

// A flatbuffer may leave out any vector or string.
template <typename Vector>
size_t Count(const Vector* vector) {
  return vector ? vector->size() : 0;
}

template <typename Vector>
auto Items(const Vector* vector) {
  using Iterator = decltype(vector->begin());
  struct Range {
    Iterator first, last;
    Iterator begin() const { return first; }
    Iterator end() const { return last; }
  };
  return vector ? Range{vector->begin(), vector->end()} : Range{};
}

template <typename Vector>
auto Item(const Vector* vector, int64_t index, const char* what) {
  if (index < 0 || size_t(index) >= Count(vector)) {
    Malformed("it refers to ", what, " ", index, ", but has ", Count(vector));
  }
  return vector->Get(index);
}

// The verifier does not check that the elements of a vector are aligned, and Get() assumes so.
template <typename T>
T Unaligned(const flatbuffers::Vector<T>* vector, size_t index) {
  T element;
  std::memcpy(&element, vector->Data() + index * sizeof(T), sizeof(T));
  return element;
}

inline std::string_view View(const flatbuffers::String* text) { return text ? text->c_str() : ""; }

inline ByteSpan View(const flatbuffers::Vector<uint8_t>* bytes) {
  return bytes ? std::as_bytes(std::span(bytes->data(), bytes->size())) : ByteSpan();
}

// Checks the rank, the sizes and that the order is a permutation.
DeclaredShape ReadShape(const flatbuffers::Vector<int32_t>* sizes,
                        const flatbuffers::Vector<uint8_t>* order);

}  // namespace pterun
