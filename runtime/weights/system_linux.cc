#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "runtime/weights/system.h"

namespace pterun {

namespace fs = std::filesystem;

fs::path MakePrivateFolder(const fs::path& parent) {
  const fs::path folder = parent / ("weights-of-user-" + std::to_string(geteuid()));
  const auto fail = [&](int code) {
    throw fs::filesystem_error("", std::error_code(code, std::generic_category()));
  };
  struct stat status;
  if (mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) fail(errno);
  if (lstat(folder.c_str(), &status) != 0) fail(errno);
  if (!S_ISDIR(status.st_mode)) fail(ENOTDIR);
  if (status.st_uid != geteuid()) fail(EPERM);
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) && chmod(folder.c_str(), S_IRWXU) != 0) fail(errno);
  return folder;
}

std::shared_ptr<Storage> MapReadOnly(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return nullptr;
  struct stat status;
  void* data = MAP_FAILED;
  if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
    data = mmap(nullptr, status.st_size, PROT_READ, MAP_SHARED | MAP_POPULATE, descriptor, 0);
  }
  close(descriptor);
  if (data == MAP_FAILED) return nullptr;
  const size_t size = status.st_size;
  std::shared_ptr<const void> owner(data, [size](void* start) { munmap(start, size); });
  return std::make_shared<Storage>(ByteSpan(static_cast<std::byte*>(data), size), std::move(owner));
}

// The file, and also the code in memory, since the file may have been upgraded after it was loaded.
std::vector<std::shared_ptr<Storage>> MachineCodeAround(const void* function) {
  struct Search {
    uintptr_t address;
    uintptr_t base = 0;
    const char* path = nullptr;
    std::span<const ElfW(Phdr)> segments{};
  } search{uintptr_t(function)};
  const auto look = [](dl_phdr_info* library, size_t, void* context) {
    Search& search = *static_cast<Search*>(context);
    const std::span segments(library->dlpi_phdr, library->dlpi_phnum);
    for (const auto& segment : segments) {
      const uintptr_t offset = search.address - library->dlpi_addr - segment.p_vaddr;
      if (segment.p_type != PT_LOAD || offset >= segment.p_memsz) continue;
      search.base = library->dlpi_addr;
      search.path = *library->dlpi_name ? library->dlpi_name : "/proc/self/exe";
      search.segments = segments;
      return 1;
    }
    return 0;
  };
  dl_iterate_phdr(look, &search);

  std::vector<std::shared_ptr<Storage>> code;
  if (!search.path) return code;
  if (std::shared_ptr<Storage> file = MapReadOnly(search.path)) code.push_back(std::move(file));
  for (const auto& segment : search.segments) {
    constexpr auto kCode = PF_R | PF_X;
    if (segment.p_type != PT_LOAD || (segment.p_flags & kCode) != kCode) continue;
    const auto* start = reinterpret_cast<const std::byte*>(search.base + segment.p_vaddr);
    code.push_back(std::make_shared<Storage>(ByteSpan(start, segment.p_filesz),
                                             std::shared_ptr<const void>()));
  }
  return code;
}

}  // namespace pterun
