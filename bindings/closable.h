#pragma once

#include <atomic>
#include <memory>

#include "bindings/errors.h"

namespace pterun::python {

// An object of the C API that can be closed. A call that is using it keeps it until it ends.
template <typename Object>
class Closable {
 public:
  std::shared_ptr<Object> Get() const {
    std::shared_ptr<Object> object = object_;
    if (!object) Raise(PTERUN_ERROR_STATE, "the program or the session has been closed");
    return object;
  }
  void Close() { object_ = nullptr; }

 protected:
  void Open(std::shared_ptr<Object> object) { object_ = std::move(object); }

 private:
  // A free-threaded Python may close it during a Get(). All other members are set just once.
  std::atomic<std::shared_ptr<Object>> object_;
};

}  // namespace pterun::python
