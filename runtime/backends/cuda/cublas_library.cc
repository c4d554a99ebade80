#include "runtime/backends/cuda/cublas_library.h"

#include <atomic>
#include <cstdlib>
#include <vector>

#include "runtime/backends/cuda/driver/device_code.h"
#include "runtime/support/error.h"

namespace pterun::cuda {
namespace {

struct Folder {
  std::string path;
  const Folder* older;
};
constinit std::atomic<const Folder*> newest = nullptr;

std::vector<std::string> PackageFolders() {
  std::vector<std::string> folders;
  for (const Folder* folder = newest; folder; folder = folder->older) {
    folders.insert(folders.begin(), folder->path);
  }
  // This library is in pterun_cuda/lib.
  if (const std::string own = OwnFolder(); !own.empty()) folders.push_back(own + "/../..");
  return folders;
}

}  // namespace

SharedLibrary OpenCublasLt() {
  if (const char* chosen = std::getenv("PTERUN_CUBLASLT"); chosen && *chosen) {
    SharedLibrary library = SharedLibrary::Open(chosen);
    if (library) return library;
    Throw(PTERUN_ERROR_UNSUPPORTED, "cannot load cuBLASLt, ", library.failure(),
          ". Correct or unset PTERUN_CUBLASLT.");
  }
  const int major = CudaMajor(kDeviceCode.installed.cuda);
#ifdef _WIN32
  const std::string name = Text("cublasLt64_", major, ".dll");
  const std::string inside = major == 12 ? "cublas/bin" : Text("cu", major, "/bin/x86_64");
#else
  const std::string name = Text("libcublasLt.so.", major);
  const std::string inside = major == 12 ? "cublas/lib" : Text("cu", major, "/lib");
#endif
  if (SharedLibrary loaded = SharedLibrary::FindLoaded(name)) return loaded;
  for (const std::string& folder : PackageFolders()) {
    const std::string path = Text(folder, "/nvidia/", inside, "/", name);
    if (SharedLibrary packaged = SharedLibrary::Open(path)) return packaged;
  }
  SharedLibrary system = SharedLibrary::Open(name);
  if (system) return system;
  Throw(PTERUN_ERROR_UNSUPPORTED, "cannot load cuBLASLt, ", system.failure(), ". Run: pip install ",
        major == 12 ? "nvidia-cublas-cu12" : Text("\"nvidia-cublas==", major, ".*\""));
}

void AddPackageFolder(const char* folder) {
  if (!folder) Throw(PTERUN_ERROR_INPUT, "the folder is NULL");
  Folder* const added = new Folder{folder, newest};
  while (!newest.compare_exchange_weak(added->older, added)) {
  }
}

}  // namespace pterun::cuda
