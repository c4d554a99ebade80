#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "runtime/reader/source.h"
#include "runtime/support/error.h"

namespace pterun {
namespace {

class MappedFile : public Source {
 public:
  explicit MappedFile(const std::string& path) { name_ = path; }

  ~MappedFile() override {
    if (!bytes_.empty()) munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
    if (descriptor_ >= 0) close(descriptor_);
  }

  void Map() {
    // Without O_NONBLOCK, opening a pipe would wait for a writer.
    descriptor_ = open(name_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor_ < 0 || fstat(descriptor_, &status_) != 0) Fail(std::strerror(errno));
    if (S_ISDIR(status_.st_mode)) Fail("it is a folder");
    if (!S_ISREG(status_.st_mode)) Fail("it is not a regular file; read it and pass the bytes");
    if (status_.st_size == 0) return;
    void* data = mmap(nullptr, status_.st_size, PROT_READ, MAP_PRIVATE, descriptor_, 0);
    if (data == MAP_FAILED) Fail(std::strerror(errno));
    bytes_ = {static_cast<const std::byte*>(data), size_t(status_.st_size)};
  }

  void CheckUnchanged() const override {
    struct stat now;
    if (fstat(descriptor_, &now) != 0) Fail(std::strerror(errno));
    if (now.st_size != status_.st_size || now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
        now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec) {
      Fail("it has changed since the program was loaded; load it again");
    }
  }

 private:
  void Evict(ByteSpan part) const override {
    if (part.empty()) return;
    const uintptr_t start = uintptr_t(part.data());
    const uintptr_t page_start = start - start % sysconf(_SC_PAGESIZE);
    madvise(reinterpret_cast<void*>(page_start), start - page_start + part.size(), MADV_DONTNEED);
  }

  [[noreturn]] void Fail(const char* why) const {
    Throw(PTERUN_ERROR_FILE, "cannot read ", name_, ": ", why);
  }

  int descriptor_ = -1;
  struct stat status_{};
};

}  // namespace

std::unique_ptr<Source> MapFile(const std::string& path) {
  auto file = std::make_unique<MappedFile>(path);
  file->Map();
  return file;
}

}  // namespace pterun
