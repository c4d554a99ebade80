#include "runtime/reader/data_file.h"

#include "runtime/reader/ptd/flat_tensor_generated.h"

namespace pterun {

namespace ptd = flat_tensor_flatbuffer;

namespace {

std::string LayoutText(const ptd::TensorLayout* layout) {
  if (!layout) return "";
  const DeclaredShape shape = ReadShape(layout->sizes(), layout->dim_order());
  return Text(DTypeName(DType(layout->scalar_type())), " ", shape.sizes,
              shape.IsRowMajor() ? "" : Text(" in dim_order ", shape.order));
}

}  // namespace

DataFile::DataFile(std::unique_ptr<Source> source)
    : container_(std::move(source), FileKind::kData) {
  const auto& root = container_.Verified<ptd::FlatTensor>();
  size_t key_bytes = 0;
  for (uint32_t index = 0; const ptd::NamedData* entry : Items(root.named_data())) {
    key_bytes += Count(entry->key());
    if (key_bytes > container_.flatbuffer_size()) Malformed("its keys overlap");
    entries_.emplace(View(entry->key()), index++);
  }
}

int64_t DataFile::WeightBytes() const {
  int64_t bytes = 0;
  const ptd::FlatTensor& root = *ptd::GetFlatTensor(source().bytes().data());
  for (const ptd::DataSegment* segment : Items(root.segments())) bytes += segment->size();
  return bytes;
}

void DataFile::AddKeysTo(KeyChecker& checker) const {
  const ptd::FlatTensor& root = *ptd::GetFlatTensor(source().bytes().data());
  for (const ptd::NamedData* entry : Items(root.named_data())) {
    const ptd::DataSegment& segment = *Item(root.segments(), entry->segment_index(), "segment");
    checker.Add(View(entry->key()),
                {&source(), container_.Segment(segment.offset(), segment.size()),
                 LayoutText(entry->tensor_layout())});
  }
}

std::optional<ByteSpan> DataFile::Find(std::string_view key, const TensorValue* declared) const {
  const auto found = entries_.find(key);
  if (found == entries_.end()) return std::nullopt;
  const ptd::FlatTensor& root = *ptd::GetFlatTensor(source().bytes().data());
  const ptd::NamedData& entry = *root.named_data()->Get(found->second);
  if (const ptd::TensorLayout* layout = entry.tensor_layout(); layout && declared) {
    const DeclaredShape shape = ReadShape(layout->sizes(), layout->dim_order());
    // Sizes may differ: the program can name one entry through several views.
    if (DType(layout->scalar_type()) != declared->dtype ||
        Product(shape.sizes) != Product(declared->shape->sizes)) {
      Throw(PTERUN_ERROR_FORMAT, source().name(), " is for another program: its ", key, " is ",
            DTypeName(DType(layout->scalar_type())), " ", shape.sizes, ", but this one needs ",
            DTypeName(declared->dtype), " ", declared->shape->sizes);
    }
  }
  const ptd::DataSegment& segment = *Item(root.segments(), entry.segment_index(), "segment");
  return container_.Segment(segment.offset(), segment.size());
}

}  // namespace pterun
