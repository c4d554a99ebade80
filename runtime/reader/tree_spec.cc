// The text is [1, node], and a node is {"type": ..., "context": ..., "children_spec": [nodes]}.
// A leaf has no type. The context is whatever the type's author chose, most often as JSON in a
// string.

#include "runtime/reader/tree_spec.h"

#include <algorithm>
#include <set>

#include "runtime/reader/json.h"

namespace pterun {
namespace {

using Kind = Json::Kind;

// Whether it is a list of `count` different keys that C can hold.
bool AreKeys(const Json& list, size_t count) {
  std::set<std::pair<std::string_view, std::optional<int64_t>>> keys;
  for (const Json& key : list.items) {
    if (key.kind == Kind::kInteger) keys.emplace("", key.integer);
    if (key.kind == Kind::kString && key.string.find('\0') == key.string.npos) {
      keys.emplace(key.string, std::nullopt);
    }
  }
  return list.kind == Kind::kArray && list.items.size() == count && keys.size() == count;
}

// The keys of a node's children, if it has any.
std::optional<Json> KeysOf(std::string_view type, const Json& context, size_t count) {
  const Json* in_defaultdict = context.Find("dict_context");
  std::optional<Json> keys = in_defaultdict ? *in_defaultdict : Json::Parse(context.string);
  if (!keys) return std::nullopt;
  // A dataclass lists its fields, and then those that were None and so are no children.
  const bool is_dict = type.ends_with("dict") || type.ends_with("Dict");
  if (!is_dict && keys->items.size() == 2 && keys->items[0].kind == Kind::kArray) {
    keys = Json(keys->items[0]);
  }
  // The numbers in another class's context could mean anything.
  const auto is_name = [](const Json& key) { return key.kind == Kind::kString; };
  if (!is_dict && !std::ranges::all_of(keys->items, is_name)) return std::nullopt;
  return AreKeys(*keys, count) ? keys : std::nullopt;
}

}  // namespace

std::unique_ptr<TreeSpec> TreeSpec::Read(std::string_view text, size_t value_count) {
  if (text.size() > kMaxLength) return nullptr;
  const std::optional<Json> json = Json::Parse(text);
  if (!json || json->kind != Kind::kArray || json->items.size() != 2) return nullptr;
  const Json& protocol = json->items[0];
  if (protocol.kind != Kind::kInteger || protocol.integer != 1) return nullptr;

  auto spec = std::make_unique<TreeSpec>();
  if (!spec->ReadNode(json->items[1], spec->root_)) return nullptr;
  if (spec->leaf_count() > value_count) return nullptr;
  size_t index = value_count - spec->leaf_count();
  for (pterun_tree* leaf : spec->leaves_) leaf->index = index++;
  return spec;
}

bool TreeSpec::ReadNode(const Json& spec, pterun_tree& node) {
  const Json* type = spec.Find("type");
  const Json* context = spec.Find("context");
  const Json* items = spec.Find("children_spec");
  if (!type || !context || !items || items->kind != Kind::kArray) return false;
  if (type->kind == Kind::kNull) {
    node.kind = PTERUN_TREE_LEAF;
    leaves_.push_back(&node);
    return items->items.empty();
  }

  std::vector<pterun_tree>& children = children_.emplace_back(items->items.size());
  node.children = children.data();
  node.child_count = children.size();
  if (const std::optional<Json> keys = KeysOf(type->string, *context, children.size())) {
    node.kind = PTERUN_TREE_DICT;
    for (size_t i = 0; const Json& key : keys->items) {
      children[i++].key = key.kind == Kind::kInteger
                              ? pterun_value{PTERUN_KIND_INT, {.integer = key.integer}}
                              : pterun_value{PTERUN_KIND_STRING,
                                             {.string = keys_.emplace_back(key.string).c_str()}};
    }
  } else {
    const bool is_list = type->string.ends_with("list") || type->string == "collections.deque";
    node.kind = is_list ? PTERUN_TREE_LIST : PTERUN_TREE_TUPLE;
  }
  for (size_t i = 0; i < children.size(); ++i) {
    if (!ReadNode(items->items[i], children[i])) return false;
  }
  return true;
}

}  // namespace pterun
