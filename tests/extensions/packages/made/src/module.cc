#include <Python.h>
#include <cuda.h>
#include <omp.h>

#include <format>

#include "answer.h"

#ifdef __AVX__
#error "It is compiled for the machine that builds it."
#endif

int CublasMajor();

PyMODINIT_FUNC PyInit__core() {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_core"};
  PyObject* module = PyModule_Create(&definition);
  // Formatting a number needs a later libstdc++ than manylinux_2_28 has.
  std::string text = std::format("{} {} {}", ANSWER + 0.5, GREETING, CublasMajor());
  PyModule_AddStringConstant(module, "text", text.c_str());
  PyModule_AddIntConstant(module, "threads", omp_get_max_threads());
  return module;
}
