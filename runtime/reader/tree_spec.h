#pragma once

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pterun/c_api.h"

namespace pterun {

struct Json;

// How a method's inputs or outputs were nested, from the text that torch's treespec_dumps() wrote.
class TreeSpec {
 public:
  // Null if the text is no such thing, or is too long or too deep. The leaves are numbered so that
  // the last is the last of `value_count`, and it is null too if there are more than that.
  static std::unique_ptr<TreeSpec> Read(std::string_view text, size_t value_count);
  static constexpr size_t kMaxLength = 1 << 20;

  const pterun_tree& root() const { return root_; }
  size_t leaf_count() const { return leaves_.size(); }

 private:
  bool ReadNode(const Json& spec, pterun_tree& node);

  pterun_tree root_{};
  std::deque<std::vector<pterun_tree>> children_;
  std::deque<std::string> keys_;
  std::vector<pterun_tree*> leaves_;
};

inline std::span<const pterun_tree> Children(const pterun_tree& tree) {
  return {tree.children, tree.child_count};
}

}  // namespace pterun
