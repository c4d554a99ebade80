#pragma once

#include <pybind11/pybind11.h>

#include <string_view>

#include "bindings/thread_exit.h"
#include "pterun/c_api.h"

namespace pterun::python {

// Names and messages come from files and paths, so they need not be valid UTF-8.
inline pybind11::str ToStr(std::string_view text) {
  PyObject* result = PyUnicode_DecodeUTF8(text.data(), text.size(), "replace");
  if (!result) throw pybind11::error_already_set();
  return pybind11::reinterpret_steal<pybind11::str>(result);
}

// Raises the class of pterun.errors that the code stands for. Needs the GIL.
[[noreturn]] inline void Raise(pterun_error_code code, const pybind11::str& message) {
  const pybind11::object classes = pybind11::module_::import("pterun.errors").attr("BY_CODE");
  pybind11::set_error(classes.attr("__getitem__")(code), message);
  throw pybind11::error_already_set();
}

inline void RaiseIfError(pterun_error* error) {
  if (!error) return;
  const std::unique_ptr<pterun_error, decltype(&pterun_error_free)> owner(error, pterun_error_free);
  Raise(pterun_error_get_code(error), ToStr(pterun_error_get_message(error)));
}

inline void RestoreThread(PyThreadState* thread) {
  call_without_thread_exit(
      [](void* state) { PyEval_RestoreThread(static_cast<PyThreadState*>(state)); }, thread);
}

// Calls a function of the C API without the GIL, and returns its error.
template <typename Function, typename... Arguments>
pterun_error* TryReleased(Function function, Arguments... arguments) {
  PyThreadState* const thread = PyEval_SaveThread();
  pterun_error* error = nullptr;
  if constexpr (std::is_void_v<decltype(function(arguments...))>) {
    function(arguments...);
  } else {
    error = function(arguments...);
  }
  RestoreThread(thread);
  return error;
}

template <typename Function, typename... Arguments>
void CallReleased(Function function, Arguments... arguments) {
  RaiseIfError(TryReleased(function, arguments...));
}

}  // namespace pterun::python
