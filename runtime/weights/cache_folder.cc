#include "runtime/weights/cache_folder.h"

#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "runtime/support/error.h"
#include "runtime/weights/system.h"

namespace pterun {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void RefuseFolder(const std::string& path, const std::string& why) {
  Throw(PTERUN_ERROR_FILE, "cannot use ", path, " as the cache folder: ", why);
}

fs::path MakeFolder(const std::string& path) {
  try {
    const fs::path parent = fs::absolute(std::u8string(path.begin(), path.end()));
    fs::create_directories(parent);
    return MakePrivateFolder(parent);
  } catch (const fs::filesystem_error& error) {
    RefuseFolder(path, error.code().message());
  }
}

std::string Hex(const Digest& digest) {
  char text[33];
  std::snprintf(text, sizeof(text), "%016" PRIx64 "%016" PRIx64, digest[0], digest[1]);
  return text;
}

// A whole file under a name of its own, to be moved or linked into place.
class Draft {
 public:
  Draft(const fs::path& folder, std::initializer_list<ByteSpan> parts)
      : path_(folder / (Hex({RandomSeed(), RandomSeed()}) + ".part")) {
#ifdef _WIN32
    std::FILE* const file = _wfopen(path_.c_str(), L"wb");
#else
    std::FILE* const file = std::fopen(path_.c_str(), "wbe");
#endif
    if (!file) return;
    is_whole_ = true;
    for (const ByteSpan part : parts) {
      is_whole_ &= part.empty() || std::fwrite(part.data(), part.size(), 1, file) == 1;
    }
    is_whole_ &= std::fclose(file) == 0;
  }
  ~Draft() { fs::remove(path_, ignored_); }

  void Replace(const fs::path& target) {
    if (is_whole_) fs::rename(path_, target, ignored_);
  }
  bool CreateIfAbsent(const fs::path& target) {
    if (!is_whole_) return false;
    std::error_code error;
    fs::create_hard_link(path_, target, error);
    return !error;
  }

 private:
  const fs::path path_;
  bool is_whole_ = false;
  std::error_code ignored_;
};

std::optional<Hasher::Seed> ReadSeed(const fs::path& path) {
  const std::shared_ptr<Storage> file = MapReadOnly(path);
  Hasher::Seed seed;
  if (!file || file->bytes().size() != sizeof(seed)) return std::nullopt;
  std::memcpy(&seed, file->bytes().data(), sizeof(seed));
  return seed;
}

// Processes that start together must agree on it, so a sound one is never replaced.
Hasher::Seed SeedOf(const fs::path& folder, const std::string& given_path) {
  const fs::path path = folder / "secret";
  if (const auto seed = ReadSeed(path)) return *seed;
  const Hasher::Seed fresh = Hasher::NewSeed();
  Draft draft(folder, {std::as_bytes(std::span(fresh))});
  draft.CreateIfAbsent(path);
  if (const auto seed = ReadSeed(path)) return *seed;
  draft.Replace(path);
  if (const auto seed = ReadSeed(path)) return *seed;
  RefuseFolder(given_path, "no file can be written there");
}

}  // namespace

CacheFolder::CacheFolder(const std::string& path)
    : folder_(MakeFolder(path)), hasher_(SeedOf(folder_, path)) {}

fs::path CacheFolder::PathOf(const Digest& digest) const { return folder_ / Hex(digest); }

Digest CacheFolder::Checksum(const Digest& digest, ByteSpan bytes) const {
  const std::array parts{digest, hasher_.Hash(bytes)};
  return hasher_.Hash(std::as_bytes(std::span(parts)));
}

std::shared_ptr<Storage> CacheFolder::Read(const Digest& digest, int64_t size) const {
  std::error_code absent;
  if (fs::file_size(PathOf(digest), absent) != size + sizeof(Digest)) return nullptr;
  const std::shared_ptr<Storage> file = MapReadOnly(PathOf(digest));
  if (!file || file->bytes().size() != size + sizeof(Digest)) return nullptr;
  const ByteSpan bytes = file->bytes().first(size);
  const Digest checksum = Checksum(digest, bytes);
  if (std::memcmp(&checksum, bytes.data() + size, sizeof(checksum)) != 0) return nullptr;
  return std::make_shared<Storage>(bytes, std::shared_ptr<const void>(file));
}

void CacheFolder::Write(const Digest& digest, ByteSpan bytes) const {
  const Digest checksum = Checksum(digest, bytes);
  Draft draft(folder_, {bytes, std::as_bytes(std::span(checksum))});
  // Processes that start together must end up with one file, so a sound one is never replaced.
  if (draft.CreateIfAbsent(PathOf(digest)) || Read(digest, std::ssize(bytes))) return;
  draft.Replace(PathOf(digest));
}

CacheFolder::Stamp CacheFolder::StampOf(const Digest& digest) const {
  std::error_code absent;
  return {fs::last_write_time(PathOf(digest), absent), fs::file_size(PathOf(digest), absent)};
}

}  // namespace pterun
