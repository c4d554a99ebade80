#include "runtime/reader/key_checker.h"

#include <cstring>

namespace pterun {

void KeyChecker::Add(std::string_view key, KeyedData data) {
  const auto [found, is_new] = seen_.try_emplace(key, data);
  if (is_new) return;
  KeyedData& first = found->second;
  const auto refuse = [&](const auto&... how) {
    const std::string& name = data.source->name();
    Throw(PTERUN_ERROR_FORMAT,
          first.source == data.source ? Text("two entries of ", name)
                                      : Text(first.source->name(), " and ", name),
          " give different data for the key '", key, "'", how...);
  };
  if (!first.layout.empty() && !data.layout.empty() && first.layout != data.layout) {
    refuse(": ", first.layout, " and ", data.layout);
  }
  if (!HaveEqualBytes(first, data)) refuse();
  if (first.layout.empty() && !data.layout.empty()) first = std::move(data);
}

bool KeyChecker::HaveEqualBytes(const KeyedData& first, const KeyedData& second) {
  const size_t size = first.bytes.size();
  if (size != second.bytes.size()) return false;
  const std::tuple pair(first.bytes.data(), second.bytes.data(), size);
  if (size == 0 || first.bytes.data() == second.bytes.data() || known_equal_.contains(pair)) {
    return true;
  }
  if (size > budget_) Malformed("the data of its keys overlap");
  budget_ -= size;
  // As loans, so that the pages leave memory again.
  const auto one = first.source->Lend(first.bytes), other = second.source->Lend(second.bytes);
  if (std::memcmp(one->bytes().data(), other->bytes().data(), size) != 0) return false;
  known_equal_.insert(pair);
  return true;
}

}  // namespace pterun
