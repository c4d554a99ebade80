#include "runtime/reader/json.h"

#include <algorithm>
#include <charconv>

namespace pterun {
namespace {

void AppendUtf8(std::string& text, uint32_t code) {
  constexpr uint8_t kFirstByte[] = {0, 0xC0, 0xE0, 0xF0};
  const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += char(kFirstByte[more] | code >> (6 * more));
  for (int byte = more - 1; byte >= 0; --byte) text += char(0x80 | (code >> (6 * byte) & 0x3F));
}

// Each Read function consumes its text, and returns false if that is not there.
class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  bool ReadAll(Json& value) {
    if (!ReadValue(value, 0)) return false;
    SkipSpace();
    return rest_.empty();
  }

 private:
  bool ReadValue(Json& value, int depth) {
    if (depth > Json::kMaxDepth) return false;
    if (ReadMark("\"")) {
      value.kind = Json::Kind::kString;
      return ReadString(value.string);
    }
    if (ReadMark("[")) {
      value.kind = Json::Kind::kArray;
      return ReadItems("]", [&] { return ReadValue(value.items.emplace_back(), depth + 1); });
    }
    if (ReadMark("{")) {
      value.kind = Json::Kind::kObject;
      return ReadItems("}", [&] {
        Json& name = value.items.emplace_back(Json::Kind::kString);
        return ReadMark("\"") && ReadString(name.string) && ReadMark(":") &&
               ReadValue(value.items.emplace_back(), depth + 1);
      });
    }
    return ReadMark("null") || ReadWord(value);
  }

  template <typename ReadItem>
  bool ReadItems(std::string_view end, const ReadItem& read_item) {
    if (ReadMark(end)) return true;
    do {
      if (!read_item()) return false;
    } while (ReadMark(","));
    return ReadMark(end);
  }

  // An integer, or else a word whose value nobody needs: a float, true or false.
  bool ReadWord(Json& value) {
    const std::string_view word = rest_.substr(0, rest_.find_first_of(",:[]{}\" \t\r\n"));
    rest_.remove_prefix(word.size());
    const char* const end = word.data() + word.size();
    const auto [stop, error] = std::from_chars(word.data(), end, value.integer);
    value.kind = stop == end && error == std::errc() ? Json::Kind::kInteger : Json::Kind::kOther;
    return !word.empty();
  }

  // From after the opening quote.
  bool ReadString(std::string& text) {
    while (!rest_.empty()) {
      if (Read("\"")) return true;
      if (Read("\\")) {
        if (!ReadEscape(text)) return false;
      } else {
        text += rest_.front();
        rest_.remove_prefix(1);
      }
    }
    return false;
  }

  bool ReadEscape(std::string& text) {
    constexpr std::string_view kLetters = "\"\\/bfnrt", kMeanings = "\"\\/\b\f\n\r\t";
    for (size_t i = 0; i < kLetters.size(); ++i) {
      if (!Read(kLetters.substr(i, 1))) continue;
      text += kMeanings[i];
      return true;
    }
    uint32_t code, low;
    if (!Read("u") || !ReadHex(code)) return false;
    if (code >> 10 == 0xD800 >> 10) {  // The first of a surrogate pair.
      if (!Read("\\u") || !ReadHex(low) || low >> 10 != 0xDC00 >> 10) return false;
      code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
    }
    AppendUtf8(text, code);
    return true;
  }

  bool ReadHex(uint32_t& code) {
    if (rest_.size() < 4) return false;
    const char* const start = rest_.data();
    rest_.remove_prefix(4);
    return std::from_chars(start, start + 4, code, 16).ptr == start + 4;
  }

  bool ReadMark(std::string_view mark) {
    SkipSpace();
    return Read(mark);
  }

  bool Read(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  void SkipSpace() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }

  std::string_view rest_;
};

}  // namespace

std::optional<Json> Json::Parse(std::string_view text) {
  Json value;
  if (!Parser(text).ReadAll(value)) return std::nullopt;
  return value;
}

const Json* Json::Find(std::string_view name) const {
  for (size_t i = 0; kind == Kind::kObject && i < items.size(); i += 2) {
    if (items[i].string == name) return &items[i + 1];
  }
  return nullptr;
}

}  // namespace pterun
