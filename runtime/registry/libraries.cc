#include "runtime/registry/libraries.h"

#include <cstdio>
#include <filesystem>
#include <mutex>
#include <utility>

#include "runtime/process/fork.h"
#include "runtime/support/error.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <dlfcn.h>
#endif

namespace pterun {
namespace {

namespace fs = std::filesystem;

// Set while this thread is in LoadPlugin(), for the library's constructors to report to.
thread_local std::string* load_failure = nullptr;

// A library's constructors run once, so a second load must repeat the first one's error.
struct Failure {
  void* library;
  std::string message;
  const Failure* next;
};
constinit const Failure* failures = nullptr;
constinit SlowMutex loading;

void* Open(const std::string& path) {
  const fs::path file(std::u8string(path.begin(), path.end()));
  std::error_code unreadable;
  if (!fs::exists(file, unreadable)) {
    Throw(PTERUN_ERROR_FILE, "cannot load ", path, ": No such file or directory");
  }
  // An absolute path, or the system would search its own folders for a bare name.
#ifdef _WIN32
  if (void* handle =
          LoadLibraryExW(fs::absolute(file).c_str(), nullptr,
                         LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR)) {
    return handle;
  }
  const DWORD code = GetLastError();
  Throw(PTERUN_ERROR_FILE, "cannot load ", path, ": ",
        code == ERROR_MOD_NOT_FOUND ? "a DLL that it needs is missing"
                                    : Text("Windows error ", code));
#else
  if (void* handle = dlopen(fs::absolute(file).c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
  Throw(PTERUN_ERROR_FILE, "cannot load ", dlerror());
#endif
}

}  // namespace

std::string LibraryOf(const void* code) {
#ifdef _WIN32
  HMODULE module;
  std::wstring path(32768, L'\0');
  if (GetModuleHandleExW(
          GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT,
          static_cast<LPCWSTR>(code), &module)) {
    path.resize(GetModuleFileNameW(module, path.data(), DWORD(path.size())));
    const std::u8string text = fs::path(path).u8string();
    return {text.begin(), text.end()};
  }
#else
  if (Dl_info found; dladdr(code, &found) && found.dli_fname) return found.dli_fname;
#endif
  return "code outside any library";
}

void LoadPlugin(const std::string& path) {
  // A plugin may load another from its constructor.
  std::unique_lock lock(loading, std::defer_lock);
  if (!load_failure) lock.lock();

  std::string failure;
  struct Listener {
    std::string* const outer;
    ~Listener() { load_failure = outer; }
  } listener{std::exchange(load_failure, &failure)};
  void* const handle = Open(path);
  if (!failure.empty()) failures = new Failure{handle, failure, failures};
  for (const Failure* known = failures; known; known = known->next) {
    if (known->library == handle) Throw(PTERUN_ERROR_INPUT, known->message);
  }
}

void ReportPluginFailure(const char* message) {
  if (load_failure) {
    *load_failure = message;
  } else {
    std::fprintf(stderr, "pterun: %s\n", message);
  }
}

}  // namespace pterun
