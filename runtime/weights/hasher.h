#pragma once

#include "runtime/graph/storage.h"

namespace pterun {

// From the system's source of entropy.
uint64_t RandomSeed();

// XXH3's 128 bits, under a secret. The hash is not cryptographic, so it is the secret that keeps
// the author of a file from giving its weights the digest of another file's.
class Hasher {
 public:
  using Seed = std::array<uint64_t, 4>;
  static Seed NewSeed();

  explicit Hasher(const Seed& seed);
  // One for the process and the children that it forks.
  static Hasher OfProcess();

  // On the pool, if there are many.
  Digest Hash(ByteSpan bytes) const;

 private:
  std::array<std::byte, 192> secret_;
};

}  // namespace pterun
