#include "runtime/reader/container.h"

#include <bit>
#include <cstring>

#include "runtime/compatibility/unknown_parts.h"
#include "runtime/reader/ptd/flat_tensor_generated.h"
#include "runtime/reader/pte/program_generated.h"

namespace pterun {
namespace {

constexpr size_t kIdentifierAt = 4;
constexpr size_t kHeaderAt = 8;

struct Format {
  const char* extension;
  std::string_view identifier;
  std::string_view header_magic;
};
constexpr Format kProgramFormat = {".pte", "ET12", "eh00"};
constexpr Format kDataFormat = {".ptd", "FT01", "FH01"};

std::string_view TextAt(ByteSpan bytes, size_t offset, size_t length) {
  const std::string_view all(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return all.substr(std::min(offset, all.size()), length);
}

// What people most often have in place of a model, or null.
const char* Recognize(ByteSpan bytes) {
  std::string_view head = TextAt(bytes, 0, 256);
  const std::string_view identifier = TextAt(bytes, kIdentifierAt, 4);
  if (identifier == kDataFormat.identifier) return "a .ptd file of weights; pass it as the data";
  if (identifier == kProgramFormat.identifier) return "a .pte program";
  if (identifier.starts_with("BP0")) return "a bundled program, which wraps a .pte and its tests";
  if (head.starts_with("PK\3\4")) return "a zip archive, such as a .pt or .pt2 file";
  if (head.starts_with("version ") && head.find("git-lfs") != head.npos) {
    return "a Git LFS pointer; fetch the file with `git lfs pull`";
  }
  if (head.size() > 2 && head[0] == 8 && head[2] == 18) return "an ONNX model, it seems";
  head.remove_prefix(std::min(head.find_first_not_of(" \t\r\n\xEF\xBB\xBF"), head.size()));
  return head.starts_with("<") ? "an HTML page; the download may have failed" : nullptr;
}

void CheckIdentifier(const Source& source, const Format& format) {
  const ByteSpan bytes = source.bytes();
  const std::string_view identifier = TextAt(bytes, kIdentifierAt, 4);
  if (identifier == format.identifier) return;
  if (bytes.empty()) Throw(PTERUN_ERROR_FORMAT, source.name(), " is empty");
  if (bytes.size() < kHeaderAt) {
    Throw(PTERUN_ERROR_FORMAT, source.name(), " is cut off: it has ", bytes.size(),
          " bytes, and a header alone takes ", kHeaderAt);
  }
  RefuseOtherVersion(source.name(), "schema", identifier, format.identifier);
  const char* what = Recognize(bytes);
  Throw(PTERUN_ERROR_FORMAT, source.name(), " is not a ", format.extension,
        " file: ", what ? Text("it is ", what) : Text("bytes 4 to 7 are not ", format.identifier));
}

template <typename T>
T NumberAt(ByteSpan bytes, size_t offset) {
  T number;
  std::memcpy(&number, bytes.data() + offset, sizeof(T));
  return number;
}

}  // namespace

Container::Container(std::unique_ptr<Source> source, FileKind kind)
    : source_(std::move(source)), kind_(kind), flatbuffer_size_(source_->bytes().size()) {
  const Format& format = kind == FileKind::kProgram ? kProgramFormat : kDataFormat;
  CheckIdentifier(*source_, format);
  // A program with no segments has no header.
  const std::string_view magic = TextAt(source_->bytes(), kHeaderAt, 4);
  RefuseOtherVersion(source_->name(), "header", magic, format.header_magic);
  has_header_ = magic == format.header_magic;
  if (has_header_) ReadHeader();
  if (flatbuffer_size_ >= FLATBUFFERS_MAX_BUFFER_SIZE) RefuseFlatbuffer();
  // Another version may have another layout, which would fail verification.
  if (const uint32_t version = PeekAtRoot(0).value_or(0)) {
    TooNew(source_->name(), " has schema version ", version, ", but this pterun reads version 0");
  }
}

// After the magic and a 32-bit length come 64-bit fields.
//   .pte: flatbuffer end, segments' start, segments' size (older files lack the last)
//   .ptd: flatbuffer start, flatbuffer size, segments' start, segments' size
void Container::ReadHeader() {
  const ByteSpan bytes = source_->bytes();
  constexpr size_t kFieldsAt = kHeaderAt + 8;
  RequireSize(0, kFieldsAt);
  const uint32_t length = NumberAt<uint32_t>(bytes, kHeaderAt + 4);
  RequireSize(kHeaderAt, length);
  size_t next = kFieldsAt;
  const auto field = [&] {
    next += 8;
    return next <= kHeaderAt + length ? NumberAt<uint64_t>(bytes, next - 8) : 0;
  };
  const uint64_t flatbuffer_start = kind_ == FileKind::kData ? field() : 0;
  const uint64_t flatbuffer_length = field();
  segment_base_ = field();
  RequireSize(segment_base_, field());
  RequireSize(flatbuffer_start, flatbuffer_length);
  flatbuffer_size_ = flatbuffer_start + flatbuffer_length;
}

void Container::RequireSize(uint64_t offset, uint64_t size) const {
  uint64_t needed;
  if (__builtin_add_overflow(offset, size, &needed)) RefuseFlatbuffer();
  if (needed > source_->bytes().size()) {
    Throw(PTERUN_ERROR_FORMAT, source_->name(), " is cut off: it has ", source_->bytes().size(),
          " bytes, but needs ", needed);
  }
}

ByteSpan Container::Segment(uint64_t offset, uint64_t size) const {
  if (size == 0) return {};
  uint64_t start;
  if (!has_header_ || __builtin_add_overflow(segment_base_, offset, &start)) RefuseFlatbuffer();
  RequireSize(start, size);
  return source_->bytes().subspan(start, size);
}

std::optional<uint32_t> Container::PeekAtRoot(flatbuffers::voffset_t field) const {
  flatbuffers::Verifier verifier(start(), flatbuffer_size_);
  const size_t offset = verifier.VerifyOffset(0);
  if (offset == 0) return std::nullopt;
  const auto& root = *reinterpret_cast<const flatbuffers::Table*>(start() + offset);
  const flatbuffers::voffset_t slot = flatbuffers::FieldIndexToOffset(field);
  if (!root.VerifyTableStart(verifier) || !root.CheckField(slot) ||
      !root.VerifyField<uint32_t>(verifier, slot, alignof(uint32_t))) {
    return std::nullopt;
  }
  return root.GetField<uint32_t>(slot, 0);
}

// ExecuTorch 0.7 changed the layout, and kept the identifier and the version. Before, the root had
// the tensors' alignment second and its segments fourth; now it has three fields.
void Container::RefuseFirstDataLayout() const {
  if (kind_ == FileKind::kData && std::has_single_bit(PeekAtRoot(1).value_or(0)) && PeekAtRoot(3)) {
    TooOld(source_->name(), " has the .ptd layout of ExecuTorch 0.6");
  }
}

// The tables that only hold others may gain fields. What is stored there takes effect through a
// value, an instruction or a delegate that refers to it, and those are checked.
void Container::RefuseUnknownParts() const {
  namespace pte = executorch_flatbuffer;
  namespace ptd = flat_tensor_flatbuffer;
  const std::array open = {pte::ProgramTypeTable(),   pte::ExecutionPlanTypeTable(),
                           pte::ChainTypeTable(),     pte::ContainerMetadataTypeTable(),
                           pte::FrameListTypeTable(), pte::FrameTypeTable(),
                           ptd::FlatTensorTypeTable()};
  const UnknownParts parts(open);
  if (kind_ == FileKind::kData) return parts.Refuse(source_->name(), *ptd::GetFlatTensor(start()));
  parts.Refuse(source_->name(), *pte::GetProgram(start()));
}

void Container::RefuseFlatbuffer() const {
  Throw(PTERUN_ERROR_FORMAT, source_->name(),
        has_header_ ? " is damaged" : " is cut off or damaged", ": its ", source_->bytes().size(),
        " bytes fail verification");
}

DeclaredShape ReadShape(const flatbuffers::Vector<int32_t>* sizes,
                        const flatbuffers::Vector<uint8_t>* order) {
  DeclaredShape shape;
  for (const int32_t size : Items(sizes)) {
    if (size < 0) Malformed("a tensor has size ", size);
    shape.sizes.push_back(size);
  }
  CheckedProduct(shape.sizes);
  for (const uint8_t axis : Items(order)) shape.order.push_back(axis);
  if (shape.order.size() != shape.sizes.size() || !IsPermutation(shape.order)) {
    Malformed("a tensor of shape ", shape.sizes, " has dim_order ", shape.order);
  }
  return shape;
}

}  // namespace pterun
