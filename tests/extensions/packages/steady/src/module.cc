// An operator that uses only torch's stable ABI, in a module that uses only the limited API.

#include <Python.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>

namespace {

using torch::stable::Tensor;

Tensor Transposed(Tensor matrix) { return torch::stable::transpose(matrix, 0, 1); }

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C", nullptr, -1};

}  // namespace

STABLE_TORCH_LIBRARY(steady, library) { library.def("transposed(Tensor matrix) -> Tensor"); }
STABLE_TORCH_LIBRARY_IMPL(steady, CPU, library) {
  library.impl("transposed", TORCH_BOX(&Transposed));
}

PyMODINIT_FUNC PyInit__C() {
  PyObject* module = PyModule_Create(&definition);
  if (module && (PyModule_AddIntConstant(module, "python", Py_LIMITED_API) ||
                 PyModule_AddIntConstant(module, "torch", TORCH_TARGET_VERSION >> 48))) {
    Py_CLEAR(module);
  }
  return module;
}
