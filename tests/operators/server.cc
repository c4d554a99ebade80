// Runs the programs that emulated.py sends, so that a test with torch can reach another platform.
//
// It first prints its instruction set, on a line.
// The rest is 64-bit words but the bytes, which follow their count.
//   request: file, precision, count, tensors
//   reply: error code, then its message, or count and values
//   tensor:  dtype, rank, sizes, row-major bytes
//   value: kind, then a tensor or one word

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "pterun/kernels.h"
#include "pterun/pterun.h"

namespace {

void Read(void* to, size_t bytes) {
  if (std::fread(to, 1, bytes, stdin) != bytes) std::exit(0);
}

int64_t ReadWord() {
  int64_t word;
  Read(&word, sizeof(word));
  return word;
}

pterun::Tensor ReadTensor() {
  const auto dtype = pterun_dtype(ReadWord());
  pterun::Tensor::Shape sizes(ReadWord());
  for (int64_t& size : sizes) size = ReadWord();
  const pterun::Tensor tensor = pterun::Tensor::zeros(dtype, sizes);
  Read(tensor.data(), ReadWord());
  return tensor;
}

void WriteWord(int64_t word) { std::fwrite(&word, sizeof(word), 1, stdout); }

void WriteBytes(const void* bytes, size_t count) {
  WriteWord(count);
  std::fwrite(bytes, 1, count, stdout);
}

void Write(const pterun::Value& value) {
  WriteWord(value.kind());
  if (value.kind() == PTERUN_KIND_BOOL) return WriteWord(value.boolean());
  // A double goes as its bits.
  if (value.kind() != PTERUN_KIND_TENSOR) return WriteWord(value.get().as.integer);
  const pterun::Tensor rows = value.tensor().contiguous();
  WriteWord(rows.dtype());
  WriteWord(rows.sizes().size());
  for (const int64_t size : rows.sizes()) WriteWord(size);
  WriteBytes(rows.data(), rows.nbytes());
}

}  // namespace

int main() {
  std::puts(pterun_kernels_isa());
  while (std::fflush(stdout) == 0) {
    std::vector<char> file(ReadWord());
    Read(file.data(), file.size());
    const auto precision = pterun_precision(ReadWord());
    std::vector<pterun::Value> inputs(ReadWord());
    for (pterun::Value& input : inputs) input = ReadTensor();
    try {
      const pterun::Program program(pterun_source{nullptr, file.data(), file.size()}, {},
                                    precision);
      const std::vector<pterun::Value> outputs = program.load_method().execute(inputs);
      WriteWord(0);
      WriteWord(outputs.size());
      for (const pterun::Value& output : outputs) Write(output);
    } catch (const pterun::Error& error) {
      WriteWord(error.code());
      WriteBytes(error.what(), std::strlen(error.what()));
    }
  }
}
