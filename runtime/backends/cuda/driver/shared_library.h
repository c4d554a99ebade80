#pragma once

#include <string>

namespace pterun::cuda {

// A library that is loaded at run time, and never unloaded. Names and paths are UTF-8.
class SharedLibrary {
 public:
  // A bare name is looked for among the loaded libraries and then in the system's folders.
  static SharedLibrary Open(const std::string& name_or_path);
  static SharedLibrary FindLoaded(const std::string& name);

  // Whether it was found. If not, `failure` has the system's reason.
  explicit operator bool() const { return handle_; }
  const std::string& failure() const { return failure_; }

  // Null if there is no such symbol.
  void* Find(const char* symbol) const;

  // Throws if there is no such symbol.
  template <typename Function>
  void Bind(Function*& function, const char* symbol) const {
    function = reinterpret_cast<Function*>(Require(symbol));
  }

 private:
  void* Require(const char* symbol) const;

  std::string name_;
  std::string failure_;
  void* handle_ = nullptr;
};

// The folder of the library that this code is linked into. Empty if that is not known.
std::string OwnFolder();

}  // namespace pterun::cuda
