#pragma once

#include <memory>
#include <span>
#include <string>

#include "pterun/c_api.h"
#include "runtime/graph/storage.h"

namespace pterun {

// The bytes of a .pte or .ptd, aligned to at least 16: a mapped file or the caller's memory.
class Source {
 public:
  // `noun` names bytes that have no path in messages.
  static std::unique_ptr<Source> Open(const pterun_source& source, const char* noun);
  virtual ~Source() = default;

  ByteSpan bytes() const { return bytes_; }
  const std::string& name() const { return name_; }

  // Throws if the file has been written to since it was opened, which makes bytes() unsafe to read.
  virtual void CheckUnchanged() const {}

  // For constants that lie in part of bytes(). The source must outlive the loan.
  std::shared_ptr<Storage> Lend(ByteSpan part) const;

  // Lets the system take these bytes out of memory. They can still be read.
  virtual void Evict(ByteSpan) const {}

  virtual std::span<const pterun_bundled_case> cases() const { return {}; }

 protected:
  ByteSpan bytes_;
  std::string name_;
};

// Defined once for each operating system.
std::unique_ptr<Source> MapFile(const std::string& path);

}  // namespace pterun
