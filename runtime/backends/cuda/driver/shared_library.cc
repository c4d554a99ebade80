#include "runtime/backends/cuda/driver/shared_library.h"

#include "runtime/support/error.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace pterun::cuda {
namespace {

std::string FolderOf(const std::string& path, const char* separators) {
  const size_t end = path.find_last_of(separators);
  return end == path.npos ? "" : path.substr(0, end);
}

#ifdef _WIN32
constexpr DWORD kLongestPath = 32768;

std::wstring Wide(const std::string& text) {
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), int(text.size()), wide.data(),
                                  int(wide.size())));
  return wide;
}
#endif

}  // namespace

#ifdef _WIN32

SharedLibrary SharedLibrary::Open(const std::string& name_or_path) {
  std::wstring wide = Wide(name_or_path);
  // These leave out the working folder and PATH, where anyone could put a DLL of that name.
  DWORD search = LOAD_LIBRARY_SEARCH_DEFAULT_DIRS;
  if (wide.find_first_of(L"/\\") != wide.npos) {
    std::wstring full(kLongestPath, L'\0');
    full.resize(GetFullPathNameW(wide.c_str(), kLongestPath, full.data(), nullptr));
    wide = full;
    search |= LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR;
  }
  SharedLibrary library;
  library.name_ = name_or_path;
  library.handle_ = LoadLibraryExW(wide.c_str(), nullptr, search);
  if (!library) {
    const DWORD code = GetLastError();
    library.failure_ =
        Text(name_or_path, ": ",
             code == ERROR_MOD_NOT_FOUND ? std::string("not found") : Text("Windows error ", code));
  }
  return library;
}

SharedLibrary SharedLibrary::FindLoaded(const std::string& name) {
  SharedLibrary library;
  library.name_ = name;
  if (HMODULE module; GetModuleHandleExW(0, Wide(name).c_str(), &module)) library.handle_ = module;
  return library;
}

void* SharedLibrary::Find(const char* symbol) const {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(handle_), symbol));
}

std::string OwnFolder() {
  HMODULE module;
  if (!GetModuleHandleExW(
          GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
          reinterpret_cast<LPCWSTR>(&OwnFolder), &module)) {
    return "";
  }
  std::wstring wide(kLongestPath, L'\0');
  wide.resize(GetModuleFileNameW(module, wide.data(), kLongestPath));
  std::string path(3 * wide.size(), '\0');
  path.resize(WideCharToMultiByte(CP_UTF8, 0, wide.data(), int(wide.size()), path.data(),
                                  int(path.size()), nullptr, nullptr));
  return FolderOf(path, "/\\");
}

#else

SharedLibrary SharedLibrary::Open(const std::string& name_or_path) {
  SharedLibrary library;
  library.name_ = name_or_path;
  library.handle_ = dlopen(name_or_path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) library.failure_ = dlerror();
  return library;
}

SharedLibrary SharedLibrary::FindLoaded(const std::string& name) {
  SharedLibrary library;
  library.name_ = name;
  library.handle_ = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD);
  return library;
}

void* SharedLibrary::Find(const char* symbol) const { return dlsym(handle_, symbol); }

std::string OwnFolder() {
  Dl_info found;
  if (!dladdr(reinterpret_cast<void*>(&OwnFolder), &found) || !found.dli_fname) return "";
  return FolderOf(found.dli_fname, "/");
}

#endif

void* SharedLibrary::Require(const char* symbol) const {
  if (void* address = Find(symbol)) return address;
  Throw(PTERUN_ERROR_UNSUPPORTED, name_, " has no function ", symbol,
        "; update or reinstall that library");
}

}  // namespace pterun::cuda
