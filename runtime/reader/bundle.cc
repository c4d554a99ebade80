#include "runtime/reader/bundle.h"

#include "runtime/compatibility/age.h"
#include "runtime/reader/bpte/bundled_program_schema_generated.h"
#include "runtime/reader/container.h"

namespace pterun {
namespace {

namespace bpte = bundled_program_flatbuffer;

constexpr std::string_view kIdentifier = "BP08";

const bpte::BundledProgram& Verified(const Source& file) {
  const auto* start = reinterpret_cast<const uint8_t*>(file.bytes().data());
  const size_t size = file.bytes().size();
  flatbuffers::Verifier::Options options;
  options.max_tables = size / (2 * sizeof(flatbuffers::uoffset_t));
  if (size >= FLATBUFFERS_MAX_BUFFER_SIZE ||
      !flatbuffers::Verifier(start, size, options).VerifyBuffer<bpte::BundledProgram>(nullptr)) {
    Throw(PTERUN_ERROR_FORMAT, file.name(), " is cut off or damaged: its ", size,
          " bytes fail verification");
  }
  return *bpte::GetBundledProgram(start);
}

Tensor ReadTensor(const bpte::Tensor& stored) {
  const DeclaredShape shape = ReadShape(stored.sizes(), stored.dim_order());
  const ByteSpan bytes = View(stored.data());
  const Tensor tensor = DenseTensor(const_cast<std::byte*>(bytes.data()),
                                    DType(stored.scalar_type()), shape.sizes, shape.order);
  if (Bytes(tensor) > std::ssize(bytes) ||
      (Numel(tensor) > 0 && uintptr_t(tensor.data) % ElementSize(tensor.dtype) != 0)) {
    Malformed("a bundled tensor needs ", Bytes(tensor), " aligned bytes, but has ", bytes.size());
  }
  return tensor;
}

pterun_value ReadValue(const bpte::Value& value, std::deque<Tensor>& tensors) {
  if (const auto* tensor = value.val_as_Tensor()) {
    return {PTERUN_KIND_TENSOR, {.tensor = &tensors.emplace_back(ReadTensor(*tensor))}};
  }
  if (const auto* number = value.val_as_Int())
    return {PTERUN_KIND_INT, {.integer = number->int_val()}};
  if (const auto* flag = value.val_as_Bool())
    return {PTERUN_KIND_BOOL, {.boolean = flag->bool_val()}};
  if (const auto* number = value.val_as_Double())
    return {PTERUN_KIND_DOUBLE, {.real = number->double_val()}};
  Malformed("a bundled value is of kind ", int(value.val_type()));
}

}  // namespace

std::unique_ptr<Source> Bundle::Unwrap(std::unique_ptr<Source> file) {
  if (file->bytes().size() < 8) return file;
  const std::string_view identifier(reinterpret_cast<const char*>(file->bytes().data()) + 4, 4);
  RefuseOtherVersion(file->name(), "bundle", identifier, kIdentifier);
  if (identifier != kIdentifier) return file;
  return std::make_unique<Bundle>(std::move(file));
}

Bundle::Bundle(std::unique_ptr<Source> file) : file_(std::move(file)) {
  const bpte::BundledProgram& root = Verified(*file_);
  name_ = file_->name();
  bytes_ = View(root.program());
  if (uintptr_t(bytes_.data()) % 16 != 0) Malformed("it is not aligned within its bundle");
  const auto read = [&](const auto* stored) -> const std::vector<pterun_value>& {
    std::vector<pterun_value>& values = values_.emplace_back();
    for (const bpte::Value* value : Items(stored)) values.push_back(ReadValue(*value, tensors_));
    return values;
  };
  for (const bpte::BundledMethodTestSuite* suite : Items(root.method_test_suites())) {
    const char* const method = suite->method_name() ? suite->method_name()->c_str() : "";
    for (const bpte::BundledMethodTestCase* one : Items(suite->test_cases())) {
      const auto &inputs = read(one->inputs()), &outputs = read(one->expected_outputs());
      cases_.push_back({method, inputs.data(), inputs.size(), outputs.data(), outputs.size()});
    }
  }
}

}  // namespace pterun
