#include "runtime/reader/data_file.h"

#include "runtime/reader/ptd/flat_tensor_generated.h"

namespace pterun {

namespace ptd = flat_tensor_flatbuffer;

DataFile::DataFile(std::unique_ptr<Source> source)
    : container_(std::move(source), FileKind::kData) {
  const auto& root = container_.Verified<ptd::FlatTensor>();
  for (uint32_t index = 0; const ptd::NamedData* entry : Items(root.named_data())) {
    entries_.emplace(View(entry->key()), index++);
  }
}

int64_t DataFile::WeightBytes() const {
  int64_t bytes = 0;
  const ptd::FlatTensor& root = *ptd::GetFlatTensor(source().bytes().data());
  for (const ptd::DataSegment* segment : Items(root.segments())) bytes += segment->size();
  return bytes;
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
