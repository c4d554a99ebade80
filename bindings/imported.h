// Python objects that every call needs. Looking one up by name would take half a microsecond.
#pragma once

#include <pybind11/pybind11.h>

#include <atomic>

namespace pterun::python {

// It is made at its first use, and never released. Threads that race may each make one; a lock
// could be left held by a fork.
class KeptObject {
 public:
  template <typename Make>
  pybind11::handle Get(const Make& make) {
    if (!object_.load()) object_.store(pybind11::object(make()).release().ptr());
    return object_.load();
  }

 private:
  std::atomic<PyObject*> object_{nullptr};
};

class Imported {
 public:
  constexpr Imported(const char* module, const char* name) : module_(module), name_(name) {}

  pybind11::handle get() {
    return object_.Get([&] { return getattr(pybind11::module_::import(module_), name_); });
  }
  template <typename... Arguments>
  pybind11::object operator()(Arguments&&... arguments) {
    return get()(std::forward<Arguments>(arguments)...);
  }

 private:
  const char* module_;
  const char* name_;
  KeptObject object_;
};

namespace imported {

inline constinit Imported numpy_generic{"numpy", "generic"};
inline constinit Imported asarray{"numpy", "asarray"};
inline constinit Imported export_tensor{"pterun._tensors", "export"};
inline constinit Imported from_gpu{"pterun._tensors", "from_gpu"};
inline constinit Imported input_stream{"pterun._tensors", "input_stream"};
inline constinit Imported to_bfloat16{"pterun._tensors", "to_bfloat16"};
inline constinit Imported to_torch{"pterun._tensors", "to_torch"};
inline constinit Imported torch_exchange{"pterun._tensors", "torch_exchange"};

}  // namespace imported
}  // namespace pterun::python
