#include <windows.h>

#include "runtime/reader/source.h"
#include "runtime/support/error.h"

namespace pterun {
namespace {

// Windows lets nobody write to the file while it is open here, so it cannot change.
class MappedFile : public Source {
 public:
  explicit MappedFile(const std::string& path) { name_ = path; }

  ~MappedFile() override {
    if (!bytes_.empty()) UnmapViewOfFile(bytes_.data());
    if (mapping_) CloseHandle(mapping_);
    if (file_ != INVALID_HANDLE_VALUE) CloseHandle(file_);
  }

  void Map() {
    std::wstring path(name_.size() + 1, L'\0');
    MultiByteToWideChar(CP_UTF8, 0, name_.c_str(), -1, path.data(), int(path.size()));
    const DWORD attributes = GetFileAttributesW(path.c_str());
    if (attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY)) {
      Fail("it is a folder");
    }
    file_ = CreateFileW(path.c_str(), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, nullptr,
                        OPEN_EXISTING, FILE_ATTRIBUTE_NORMAL, nullptr);
    LARGE_INTEGER size;
    if (file_ == INVALID_HANDLE_VALUE || !GetFileSizeEx(file_, &size)) Fail(LastError());
    if (size.QuadPart == 0) return;
    mapping_ = CreateFileMappingW(file_, nullptr, PAGE_READONLY, 0, 0, nullptr);
    const void* data = mapping_ ? MapViewOfFile(mapping_, FILE_MAP_READ, 0, 0, 0) : nullptr;
    if (!data) Fail(LastError());
    bytes_ = {static_cast<const std::byte*>(data), size_t(size.QuadPart)};
  }

 private:
  // Unlocking pages that are not locked takes them out of the working set.
  void Evict(ByteSpan part) const override {
    if (!part.empty()) VirtualUnlock(const_cast<std::byte*>(part.data()), part.size());
  }

  static std::string LastError() {
    switch (const DWORD code = GetLastError()) {
      case ERROR_FILE_NOT_FOUND:
      case ERROR_PATH_NOT_FOUND: return "No such file or directory";
      case ERROR_ACCESS_DENIED: return "Permission denied";
      case ERROR_SHARING_VIOLATION: return "it is still open for writing";
      default: return Text("Windows error ", code);
    }
  }

  [[noreturn]] void Fail(const std::string& why) const {
    Throw(PTERUN_ERROR_FILE, "cannot read ", name_, ": ", why);
  }

  HANDLE file_ = INVALID_HANDLE_VALUE;
  HANDLE mapping_ = nullptr;
};

}  // namespace

std::unique_ptr<Source> MapFile(const std::string& path) {
  auto file = std::make_unique<MappedFile>(path);
  file->Map();
  return file;
}

}  // namespace pterun
