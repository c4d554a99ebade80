#include <torch/csrc/utils/pybind.h>

std::string UseTheStandardLibrary(const std::string& text);

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  module.attr("greeting") = GREETING;
  module.attr("python_minor") = PY_MINOR_VERSION;
  module.def("add", [](const at::Tensor& a, const at::Tensor& b) { return a.add(b); });
  module.def("use_the_standard_library", &UseTheStandardLibrary);
}
