// run_model MODEL.pte [WEIGHTS.ptd...] [[NAME=]INPUT.npy...]
//
// Runs "forward" and prints each output's shape and values, with enough digits to give back every
// bit. Files without a NAME are the other tensor inputs in order, and those left out are zeros.

#include <pterun/pterun.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "npy.h"

namespace {

template <typename T>
T Read(const char* element) {
  T value;
  std::memcpy(&value, element, sizeof(T));
  return value;
}

// The two 16-bit formats differ only in where the exponent ends.
double FromHalf(uint16_t bits, int fraction_bits) {
  const int top = (1 << (15 - fraction_bits)) - 1, exponent = bits >> fraction_bits & top;
  const double fraction = std::ldexp(bits & ((1 << fraction_bits) - 1), -fraction_bits);
  const double magnitude = exponent == top ? (fraction > 0 ? NAN : INFINITY)
                           : exponent == 0 ? std::ldexp(fraction, 1 - top / 2)
                                           : std::ldexp(1 + fraction, exponent - top / 2);
  return bits >> 15 ? -magnitude : magnitude;
}

int PrintElement(pterun_dtype dtype, const char* at) {
  switch (dtype) {
    case PTERUN_FLOAT16: return std::printf(" %.9g", FromHalf(Read<uint16_t>(at), 10));
    case PTERUN_BFLOAT16: return std::printf(" %.9g", FromHalf(Read<uint16_t>(at), 7));
    case PTERUN_FLOAT32: return std::printf(" %.9g", Read<float>(at));
    case PTERUN_FLOAT64: return std::printf(" %.17g", Read<double>(at));
    case PTERUN_COMPLEX64: return std::printf(" %.9g%+.9gj", Read<float>(at), Read<float>(at + 4));
    case PTERUN_COMPLEX128:
      return std::printf(" %.17g%+.17gj", Read<double>(at), Read<double>(at + 8));
    case PTERUN_INT8: return std::printf(" %d", Read<int8_t>(at));
    case PTERUN_INT16: return std::printf(" %d", Read<int16_t>(at));
    case PTERUN_UINT16: return std::printf(" %d", Read<uint16_t>(at));
    case PTERUN_INT32: return std::printf(" %d", Read<int32_t>(at));
    case PTERUN_INT64: return std::printf(" %lld", Read<long long>(at));
    default: return std::printf(" %d", Read<uint8_t>(at));
  }
}

void PrintTensor(const pterun::Tensor& tensor) {
  std::string shape;
  for (const int64_t size : tensor.sizes())
    shape += (shape.empty() ? "" : ", ") + std::to_string(size);
  std::printf("%s [%s]\n", pterun_dtype_name(tensor.dtype()), shape.c_str());
  const pterun::Tensor rows = tensor.contiguous();
  for (size_t at = 0; at < rows.nbytes(); at += pterun_dtype_size(rows.dtype())) {
    PrintElement(rows.dtype(), static_cast<const char*>(rows.data()) + at);
  }
}

void Print(const pterun::Value& value) {
  switch (value.kind()) {
    case PTERUN_KIND_TENSOR: PrintTensor(value.tensor()); break;
    case PTERUN_KIND_INT: std::printf("int\n %lld", static_cast<long long>(value.integer())); break;
    case PTERUN_KIND_DOUBLE: std::printf("float\n %.17g", value.real()); break;
    case PTERUN_KIND_BOOL: std::printf("bool\n %d", value.boolean()); break;
    case PTERUN_KIND_STRING: std::printf("str\n %s", value.string().c_str()); break;
    default: std::printf("None\n");
  }
  std::printf("\n");
}

pterun::Value StandIn(const pterun_value_info& input) {
  if (input.kind != PTERUN_KIND_TENSOR) return pterun::Value(input.example);
  return pterun::Tensor::zeros(input.dtype, {input.sizes, input.sizes + input.rank});
}

// Reads each NAME=INPUT.npy whose name is an input's, and removes it from the files.
std::map<std::string, pterun::Value> TakeNamed(std::vector<std::string>& files,
                                               const std::vector<std::string>& names) {
  std::map<std::string, pterun::Value> named;
  for (const std::string& name : names) {
    const auto file = std::find_if(files.begin(), files.end(), [&](const std::string& text) {
      return !name.empty() && text.rfind(name + "=", 0) == 0;
    });
    if (file == files.end()) continue;
    named.emplace(name, ReadNpy(file->substr(name.size() + 1)));
    files.erase(file);
  }
  return named;
}

void Run(const std::string& model, const std::vector<std::string>& files) {
  std::vector<std::string> weights, arrays;
  for (const std::string& file : files) {
    const bool is_ptd = file.size() > 4 && file.compare(file.size() - 4, 4, ".ptd") == 0;
    (is_ptd ? weights : arrays).push_back(file);
  }
  const pterun::Program program(model, weights);
  const pterun::Method forward = program.load_method("forward");

  const pterun_method_info& declared = program.metadata("forward");
  const std::vector<std::string> names = forward.input_names();
  std::map<std::string, pterun::Value> named = TakeNamed(arrays, names);
  std::vector<pterun::Value> positional;
  auto array = arrays.begin();
  for (size_t i = 0; i < declared.input_count; ++i) {
    if (named.count(names[i])) continue;
    if (declared.inputs[i].kind == PTERUN_KIND_TENSOR && array != arrays.end()) {
      positional.emplace_back(ReadNpy(*array++));
    } else if (names[i].empty()) {
      positional.push_back(StandIn(declared.inputs[i]));
    } else {
      named.emplace(names[i], StandIn(declared.inputs[i]));
    }
  }
  if (array != arrays.end()) throw std::runtime_error("no input is left for " + *array);

  const std::vector<pterun::Value> outputs = forward.execute(positional, named);
  for (size_t i = 0; i < outputs.size(); ++i) {
    std::printf("output %d: ", int(i));
    Print(outputs[i]);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    std::fprintf(stderr, "usage: run_model MODEL.pte [WEIGHTS.ptd...] [[NAME=]INPUT.npy...]\n");
    return 2;
  }
  try {
    Run(argv[1], {argv + 2, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "run_model: %s\n", error.what());
    return 1;
  }
}
