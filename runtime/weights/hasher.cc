#include "runtime/weights/hasher.h"

#include <mutex>
#include <random>
#include <vector>

#include "runtime/process/fork.h"
#include "runtime/support/parallel.h"

#define XXH_INLINE_ALL
#include "xxhash.h"

namespace pterun {
namespace {

constinit BriefMutex process_seed_mutex;
constinit std::optional<Hasher::Seed> process_seed;

}  // namespace

uint64_t RandomSeed() {
  std::random_device device;
  return uint64_t{device()} << 32 | device();
}

Hasher::Seed Hasher::NewSeed() { return {RandomSeed(), RandomSeed(), RandomSeed(), RandomSeed()}; }

Hasher::Hasher(const Seed& seed) {
  XXH3_generateSecret(secret_.data(), secret_.size(), seed.data(), sizeof(seed));
}

Hasher Hasher::OfProcess() {
  const std::lock_guard lock(process_seed_mutex);
  if (!process_seed) process_seed = NewSeed();
  return Hasher(*process_seed);
}

Digest Hasher::Hash(ByteSpan bytes) const {
  const auto hash = [&](ByteSpan part) {
    const XXH128_hash_t result =
        XXH3_128bits_withSecret(part.data(), part.size(), secret_.data(), secret_.size());
    return Digest{result.low64, result.high64};
  };
  constexpr int64_t kPiece = 1 << 19;
  if (std::ssize(bytes) <= kPiece) return hash(bytes);

  std::vector<Digest> pieces(CeilDiv(std::ssize(bytes), kPiece));
  ParallelFor(std::ssize(pieces), [&](int64_t i) {
    pieces[i] = hash(bytes.subspan(i * kPiece, std::min(kPiece, std::ssize(bytes) - i * kPiece)));
  });
  return hash(std::as_bytes(std::span(pieces)));
}

}  // namespace pterun
