// The C++ half of a process that also holds the Python module.

#include <pterun/pterun.h>

extern "C" {

int count_operators() { return int(pterun::operator_names().size()); }
int get_threads() { return pterun::get_num_threads(); }
void set_threads(int count) { pterun::set_num_threads(count); }
void load_plugin(const char* path) { pterun::load_library(path); }

// The first element of the output for zeros, or -1.
float run_on_zeros(const char* path) try {
  const pterun::Program program(path);
  const pterun_value_info& input = program.metadata().inputs[0];
  const auto zeros = pterun::Tensor::zeros(input.dtype, {input.sizes, input.sizes + input.rank});
  return program(zeros)[0].tensor().to_vector<float>()[0];
} catch (const pterun::Error&) {
  return -1;
}
}
