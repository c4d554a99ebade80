#include "runtime/reader/source.h"

#include <algorithm>

#include "runtime/support/error.h"

namespace pterun {
namespace {

class MemorySource : public Source {
 public:
  MemorySource(ByteSpan bytes, const char* name) {
    name_ = name;
    bytes_ = bytes;
    if (uintptr_t(bytes.data()) % 16 != 0) {
      aligned_copy_ = Buffer(std::ssize(bytes));
      std::ranges::copy(bytes, aligned_copy_.data());
      bytes_ = {aligned_copy_.data(), bytes.size()};
    }
  }

 private:
  Buffer aligned_copy_;
};

}  // namespace

std::unique_ptr<Source> Source::Open(const pterun_source& source, const char* noun) {
  if (source.path) return MapFile(source.path);
  const ByteSpan bytes(static_cast<const std::byte*>(source.bytes), source.bytes ? source.size : 0);
  return std::make_unique<MemorySource>(bytes, noun);
}

std::shared_ptr<Storage> Source::Lend(ByteSpan part) const {
  return std::make_shared<Storage>(part, [this](ByteSpan unused) { Evict(unused); });
}

}  // namespace pterun
