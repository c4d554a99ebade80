#include "runtime/reader/program.h"

#include "runtime/reader/bundle.h"

namespace pterun {

bool IsExternal(const pte::Tensor& tensor) {
  return tensor.extra_tensor_info() &&
         tensor.extra_tensor_info()->location() == pte::TensorDataLocation::EXTERNAL;
}

bool HasStoredElements(const pte::Tensor& tensor) {
  return tensor.data_buffer_idx() > 0 || IsExternal(tensor);
}

Program::Program(const pterun_source& pte, std::span<const pterun_source> data)
    : container_(Bundle::Unwrap(Source::Open(pte, "the program")), FileKind::kProgram),
      root_(container_.Verified<pte::Program>()) {
  for (const pterun_source& source : data) {
    const std::string noun = data.size() == 1 ? "the data" : Text("data[", data_.size(), "]");
    data_.emplace_back(Source::Open(source, noun.c_str()));
  }
  size_t key_bytes = 0;
  for (const pte::NamedData* entry : Items(root_.named_data())) {
    if ((key_bytes += Count(entry->key())) > max_references()) Malformed("its keys overlap");
    named_segments_.emplace(View(entry->key()), entry->segment_index());
  }
  CheckKeys();
  size_t references = max_references(), spec_budget = CallSignature::kBudget;
  for (const pte::ExecutionPlan* plan : Items(root_.execution_plan())) {
    methods_.emplace_back(*plan, references, spec_budget);
  }
  weight_bytes_ = CountWeightBytes();
}

void Program::CheckKeys() const {
  size_t file_bytes = container_.source().bytes().size();
  for (const DataFile& file : data_) file_bytes += file.source().bytes().size();
  // Enough to compare each file with all the others.
  KeyChecker checker(file_bytes * (data_.size() + 1));
  for (const pte::NamedData* entry : Items(root_.named_data())) {
    checker.Add(View(entry->key()), {&container_.source(), Segment(entry->segment_index())});
  }
  for (const DataFile& file : data_) file.AddKeysTo(checker);
}

int64_t Program::CountWeightBytes() const {
  int64_t bytes = 0;
  for (const pte::DataSegment* segment : Items(root_.segments())) bytes += segment->size();
  for (const pte::Buffer* buffer : Items(root_.constant_buffer()))
    bytes += Count(buffer->storage());
  for (const auto* blob : Items(root_.backend_delegate_data())) bytes += Count(blob->data());
  for (const DataFile& file : data_) bytes += file.WeightBytes();
  return bytes;
}

size_t Program::IndexOf(std::string_view name) const {
  std::vector<std::string_view> names;
  for (const MethodInfo& method : methods_) {
    if (method.get().name == name) return names.size();
    names.push_back(method.get().name);
  }
  Throw(PTERUN_ERROR_INPUT, "there is no such method; the program has ", names);
}

const pte::ExecutionPlan& Program::Plan(std::string_view name) const {
  container_.source().CheckUnchanged();
  for (const DataFile& file : data_) file.source().CheckUnchanged();
  return *root_.execution_plan()->Get(IndexOf(name));
}

ByteSpan Program::Segment(uint32_t index) const {
  const pte::DataSegment& segment = *Item(root_.segments(), index, "segment");
  return container_.Segment(segment.offset(), segment.size());
}

ByteSpan Program::FromOffset(const pte::SubsegmentOffsets& table, uint32_t index) const {
  const ByteSpan segment = Segment(table.segment_index());
  if (index >= Count(table.offsets())) Malformed("it refers to a missing constant, ", index);
  const uint64_t offset = Unaligned(table.offsets(), index);
  if (offset > segment.size()) Malformed("constant ", index, " lies outside its segment");
  return segment.subspan(offset);
}

Program::Bytes Program::FindOutside(std::string_view key, const TensorValue* declared) const {
  for (const DataFile& file : data_) {
    if (const auto bytes = file.Find(key, declared)) return {&file.source(), *bytes};
  }
  Throw(PTERUN_ERROR_FILE, "the weight ", key, " is kept in a .ptd file, but ",
        data_.empty() ? "none was given as the data" : "the data given does not have it");
}

ByteSpan Program::NamedData(std::string_view key) const {
  const auto found = named_segments_.find(key);
  return found != named_segments_.end() ? Segment(found->second) : FindOutside(key, nullptr).span;
}

Program::Bytes Program::Locate(ByteSpan bytes) const {
  const auto holds = [&](const Source& source) {
    const uintptr_t offset = uintptr_t(bytes.data()) - uintptr_t(source.bytes().data());
    return offset <= source.bytes().size() && bytes.size() <= source.bytes().size() - offset;
  };
  if (holds(container_.source())) return {&container_.source(), bytes};
  for (const DataFile& file : data_) {
    if (holds(file.source())) return {&file.source(), bytes};
  }
  Throw(PTERUN_ERROR_INPUT, "only bytes of the program's own files can be borrowed");
}

Program::Bytes Program::FindElements(const pte::Tensor& tensor, const TensorValue& declared) const {
  const pte::ExtraTensorInfo* extra = tensor.extra_tensor_info();
  if (IsExternal(tensor)) return FindOutside(View(extra->fully_qualified_name()), &declared);
  const Source* source = &container_.source();
  const uint32_t index = tensor.data_buffer_idx();
  if (tensor.allocation_info()) {
    const int64_t table = extra ? int64_t(extra->mutable_data_segments_idx()) : 0;
    return {source, FromOffset(*Item(root_.mutable_data_segments(), table, "segment"), index)};
  }
  if (root_.constant_segment() && Count(root_.constant_segment()->offsets()) > 0) {
    return {source, FromOffset(*root_.constant_segment(), index)};
  }
  return {source, View(Item(root_.constant_buffer(), index, "constant")->storage())};
}

Program::Bytes Program::StoredElements(const pte::Tensor& tensor,
                                       const TensorValue& declared) const {
  const auto [source, bytes] = FindElements(tensor, declared);
  const int64_t element_size = ElementSize(declared.dtype);
  const size_t size = Product(declared.shape->sizes) * element_size;
  if (size > bytes.size()) Malformed("a constant needs ", size, " bytes, but has ", bytes.size());
  return {source, bytes.first(size)};
}

ByteSpan Program::DelegateBlob(const pte::BackendDelegate& delegate) const {
  const pte::BackendDelegateDataReference* blob = delegate.processed();
  if (!blob) Malformed("a delegate has no data");
  if (blob->location() == pte::DataLocation::SEGMENT) return Segment(blob->index());
  return View(Item(root_.backend_delegate_data(), blob->index(), "delegate blob")->data());
}

}  // namespace pterun
