#include <Python.h>
#include <answer.h>
#include <numpy/ndarraytypes.h>

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C"};

PyMODINIT_FUNC PyInit__C(void) {
  PyObject* module = PyModule_Create(&definition);
  PyModule_AddIntConstant(module, "answer", ANSWER);
  PyModule_AddIntConstant(module, "major", MAJOR);
  PyModule_AddIntConstant(module, "most_axes", NPY_MAXDIMS);
  return module;
}
