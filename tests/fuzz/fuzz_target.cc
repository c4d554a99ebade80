// libFuzzer's target: loads a .pte or .bpte, or a .ptd beside the programs that need one, and runs
// it.

#include <filesystem>
#include <string_view>

#include "pterun/pterun.h"

extern "C" void CountFeature(uint64_t feature);

namespace {

// Small, so that what a file may ask for takes little time.
constexpr int64_t kMemoryLimit = 2 << 20;

// Small numbers of any dtype, so that indices are often in range.
pterun::Value MakeInput(const pterun_value_info& input, bool is_shrunk) {
  if (input.kind != PTERUN_KIND_TENSOR) return pterun::Value(input.example);
  pterun::Tensor::Shape sizes(input.sizes, input.sizes + input.rank);
  for (int64_t& size : sizes) size -= is_shrunk && input.is_dynamic ? size / 2 : 0;
  if (pterun::Tensor(nullptr, input.dtype, sizes).nbytes() > kMemoryLimit) return {};
  const pterun::Tensor tensor = pterun::Tensor::zeros(input.dtype, sizes);
  for (size_t at = 0; at < tensor.nbytes(); at += pterun_dtype_size(input.dtype)) {
    static_cast<uint8_t*>(tensor.data())[at] = at % 3;
  }
  return tensor;
}

// Each kind of complaint is new ground, also in a build that has no coverage.
template <typename Body>
void Attempt(const Body& body) try {
  body();
} catch (const pterun::Error& error) {
  uint64_t hash = error.code();
  for (const char letter : std::string_view(error.what()).substr(0, 48)) {
    if (letter >= 'a') hash = hash * 31 + letter;
  }
  CountFeature(hash % 251);
}

void Run(const pterun_source& pte, const std::vector<pterun_source>& data) {
  Attempt([&] {
    const pterun::Program program(pte, data);
    for (const std::string& name : program.method_names()) {
      for (const bool is_shrunk : {false, true}) {
        Attempt([&] {
          const pterun::Method method = program.load_method(name);
          const pterun_method_info& info = program.metadata(name);
          std::vector<pterun::Value> inputs;
          for (size_t i = 0; i < std::min<size_t>(info.input_count, 64); ++i) {
            inputs.push_back(MakeInput(info.inputs[i], is_shrunk));
          }
          method.execute(inputs);
        });
      }
    }
  });
}

std::vector<std::filesystem::path> weight_files;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int*, char***) {
  pterun::check(pterun_set_limit(PTERUN_LIMIT_MEMORY, kMemoryLimit));
  pterun::check(pterun_set_limit(PTERUN_LIMIT_LOOP_TURNS, 64));
  pterun::check(pterun_set_limit(PTERUN_LIMIT_VALUES, 1 << 16));
  pterun::set_num_threads(1);
  for (const auto& file : std::filesystem::directory_iterator("tests/fixtures/programs")) {
    if (file.path().extension() == ".ptd") weight_files.push_back(file.path());
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  const pterun_source given{nullptr, bytes, size};
  if (size < 8 || std::string_view(bytes + 4, 2) != "FT") {
    std::vector<pterun_source> data;
    for (const std::filesystem::path& path : weight_files)
      data.push_back({path.c_str(), nullptr, 0});
    Run(given, data);
    return 0;
  }
  for (std::filesystem::path path : weight_files) {
    Run({path.replace_extension(".pte").c_str(), nullptr, 0}, {given});
  }
  return 0;
}
