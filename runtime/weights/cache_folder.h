#pragma once

#include <filesystem>
#include <string>

#include "runtime/weights/hasher.h"

namespace pterun {

// Weights as files that processes map. Each is named by its digest, and holds the bytes and then a
// checksum of them and of that digest. A file is only ever replaced whole, so any number of threads
// and processes may share the folder.
class CacheFolder {
 public:
  // Makes it if need be. Throws if it cannot.
  explicit CacheFolder(const std::string& path);

  // Has the folder's secret.
  const Hasher& hasher() const { return hasher_; }

  // Null unless the entry is there and sound.
  std::shared_ptr<Storage> Read(const Digest& digest, int64_t size) const;
  // Does nothing if the disk refuses.
  void Write(const Digest& digest, ByteSpan bytes) const;

  // Changes whenever the entry does.
  using Stamp = std::pair<std::filesystem::file_time_type, uintmax_t>;
  Stamp StampOf(const Digest& digest) const;

 private:
  std::filesystem::path PathOf(const Digest& digest) const;
  Digest Checksum(const Digest& digest, ByteSpan bytes) const;

  const std::filesystem::path folder_;
  const Hasher hasher_;
};

}  // namespace pterun
