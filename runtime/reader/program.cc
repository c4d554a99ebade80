#include "runtime/reader/program.h"

namespace pterun {

bool IsExternal(const pte::Tensor& tensor) {
  return tensor.extra_tensor_info() &&
         tensor.extra_tensor_info()->location() == pte::TensorDataLocation::EXTERNAL;
}

pterun_kind KindOf(const pte::EValue& value) {
  if (!value.val() && value.val_type() != pte::KernelTypes::Null) Malformed("a value is missing");
  switch (value.val_type()) {
    case pte::KernelTypes::Null: return PTERUN_KIND_NONE;
    case pte::KernelTypes::Int: return PTERUN_KIND_INT;
    case pte::KernelTypes::Bool: return PTERUN_KIND_BOOL;
    case pte::KernelTypes::Double: return PTERUN_KIND_DOUBLE;
    case pte::KernelTypes::Tensor: return PTERUN_KIND_TENSOR;
    case pte::KernelTypes::String: return PTERUN_KIND_STRING;
    case pte::KernelTypes::IntList:
    case pte::KernelTypes::DoubleList:
    case pte::KernelTypes::BoolList:
    case pte::KernelTypes::TensorList:
    case pte::KernelTypes::OptionalTensorList: return PTERUN_KIND_LIST;
    default: Malformed("a value is of unknown kind ", int(value.val_type()));
  }
}

bool HasStoredElements(const pte::Tensor& tensor) {
  return tensor.data_buffer_idx() > 0 || IsExternal(tensor);
}

Program::Program(const pterun_source& pte, std::span<const pterun_source> data)
    : container_(Source::Open(pte, "the program"), FileKind::kProgram),
      root_(container_.Verified<pte::Program>()) {
  for (const pterun_source& source : data) data_.emplace_back(Source::Open(source, "the data"));
  size_t references = 0;
  for (const pte::NamedData* entry : Items(root_.named_data())) {
    if ((references += Count(entry->key())) > max_references()) Malformed("its keys overlap");
    named_segments_.emplace(View(entry->key()), entry->segment_index());
  }
  for (const pte::ExecutionPlan* plan : Items(root_.execution_plan())) {
    references += Count(plan->inputs()) + Count(plan->outputs()) + Count(plan->name());
    if (references > max_references()) Malformed("its methods overlap");
    const auto inputs = Describe(*plan, plan->inputs());
    const auto outputs = Describe(*plan, plan->outputs());
    methods_.push_back({names_.emplace_back(View(plan->name())).c_str(), inputs.data(),
                        inputs.size(), outputs.data(), outputs.size()});
  }
}

std::span<const pterun_value_info> Program::Describe(const pte::ExecutionPlan& plan,
                                                     const flatbuffers::Vector<int32_t>* indices) {
  auto& infos = value_infos_.emplace_back();
  for (const int32_t index : Items(indices)) {
    const pte::EValue& value = *Item(plan.values(), index, "value");
    pterun_value_info& info = infos.emplace_back();
    info.kind = KindOf(value);
    if (const pte::Tensor* tensor = value.val_as_Tensor()) {
      const Dims sizes = ReadShape(tensor->sizes(), tensor->dim_order()).sizes;
      info.dtype = DType(tensor->scalar_type());
      info.rank = sizes.size();
      info.is_dynamic = tensor->shape_dynamism() != pte::TensorShapeDynamism::STATIC;
      info.is_memory_planned = tensor->allocation_info() || tensor->data_buffer_idx() > 0;
      std::ranges::copy(sizes, info.sizes);
    }
  }
  return infos;
}

const pte::ExecutionPlan& Program::Plan(std::string_view name) const {
  const auto found = std::ranges::find(names_, name);
  if (found == names_.end()) {
    Throw(PTERUN_ERROR_INPUT, "there is no such method; the program has ", names_);
  }
  container_.source().CheckUnchanged();
  for (const DataFile& file : data_) file.source().CheckUnchanged();
  return *root_.execution_plan()->Get(found - names_.begin());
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
