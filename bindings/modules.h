#pragma once

#include <pybind11/pybind11.h>

namespace pterun::python {

// For use in each call, where a whole import would take a microsecond.
inline pybind11::object Module(const char* name) {
  if (PyObject* const loaded = PyImport_GetModule(pybind11::str(name).ptr())) {
    return pybind11::reinterpret_steal<pybind11::object>(loaded);
  }
  if (PyErr_Occurred()) throw pybind11::error_already_set();
  return pybind11::module_::import(name);
}

}  // namespace pterun::python
