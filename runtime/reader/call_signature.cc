#include "runtime/reader/call_signature.h"

#include <algorithm>
#include <map>

#include "runtime/support/value.h"

namespace pterun {
namespace {

using Infos = std::span<const pterun_value_info>;

bool Spend(size_t bytes, size_t& budget) {
  if (bytes > budget) return false;
  budget -= bytes;
  return true;
}

std::unique_ptr<TreeSpec> ReadSpec(std::string_view text, size_t value_count, size_t& budget) {
  return Spend(text.size(), budget) ? TreeSpec::Read(text, value_count) : nullptr;
}

// Names each leaf that a key leads to. `path` leads to `tree`. False if the budget runs out.
bool NameLeaves(const pterun_tree& tree, const std::string& path, bool is_under_key,
                std::vector<std::string>& names, size_t& budget) {
  if (tree.kind == PTERUN_TREE_LEAF && is_under_key) names[tree.index] = path;
  for (size_t position = 0; position < tree.child_count; ++position) {
    const pterun_tree& child = tree.children[position];
    std::string longer = path.empty() ? "" : path + ".";
    switch (child.key.kind) {
      case PTERUN_KIND_STRING: longer += child.key.as.string; break;
      case PTERUN_KIND_INT: longer += Text(child.key.as.integer); break;
      default: longer += Text(position);
    }
    if (!Spend(longer.size(), budget) ||
        !NameLeaves(child, longer, is_under_key || tree.kind == PTERUN_TREE_DICT, names, budget)) {
      return false;
    }
  }
  return true;
}

template <typename Visit>
void ForEachLeaf(const pterun_tree& tree, const Visit& visit) {
  if (tree.kind == PTERUN_TREE_LEAF) visit(tree.index);
  for (const pterun_tree& child : Children(tree)) ForEachLeaf(child, visit);
}

// Whether one value may suit the inputs under two different keys of the dict.
bool HasAlikeChildren(const pterun_tree& dict, Infos inputs) {
  struct Family {
    bool is_dynamic = false;
    std::map<std::vector<int64_t>, const pterun_tree*> owner_of_shape;
    const pterun_tree* first_owner = nullptr;
  };
  // By dtype and rank. A numpy scalar can stand for a number and for a tensor with no axes, so
  // those are one family.
  std::map<std::pair<pterun_dtype, int32_t>, Family> families;
  bool found = false;
  for (const pterun_tree& child : Children(dict)) {
    ForEachLeaf(child, [&](size_t index) {
      const pterun_value_info& input = inputs[index];
      // None and a string have just one value that suits them.
      if (input.kind != PTERUN_KIND_TENSOR && !IsNumber(input.kind)) return;
      Family& family = families[{input.rank > 0 ? input.dtype : 0, input.rank}];
      if (!family.first_owner) family.first_owner = &child;
      family.is_dynamic |= input.is_dynamic;
      const std::vector<int64_t> shape(input.sizes, input.sizes + input.rank);
      found |= family.owner_of_shape.try_emplace(shape, &child).first->second != &child;
      found |= family.is_dynamic && family.first_owner != &child;
    });
  }
  return found;
}

bool NeedsNames(const pterun_tree& tree, Infos inputs) {
  if (tree.kind == PTERUN_TREE_DICT && HasAlikeChildren(tree, inputs)) return true;
  return std::ranges::any_of(Children(tree),
                             [&](const pterun_tree& child) { return NeedsNames(child, inputs); });
}

// The exporter puts the inputs that a method changes ahead of its result. A method for training has
// gradients behind it, and then nothing says which outputs the result is.
bool AreChangedInputs(Infos outputs, Infos inputs) {
  size_t matched = 0;
  for (const pterun_value_info& input : inputs) {
    if (matched == outputs.size()) break;
    const pterun_value_info& output = outputs[matched];
    matched += input.kind == PTERUN_KIND_TENSOR && output.kind == input.kind &&
               output.dtype == input.dtype && output.rank == input.rank &&
               std::ranges::equal(output.sizes, input.sizes);
  }
  return matched == outputs.size();
}

std::vector<const char*> CStrings(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers;
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  return pointers;
}

}  // namespace

CallSignature::CallSignature(const pterun_method_info& method, std::string_view input_spec,
                             std::string_view output_spec, size_t& budget)
    : input_names_(method.input_count), output_names_(method.output_count) {
  ReadInputs(method, input_spec, budget);
  ReadOutputs(method, output_spec, budget);
  c_input_names_ = CStrings(input_names_);
  c_output_names_ = CStrings(output_names_);
  signature_.input_names = c_input_names_.data();
  signature_.input_count = c_input_names_.size();
  signature_.output_names = c_output_names_.data();
  signature_.output_count = c_output_names_.size();
}

void CallSignature::ReadInputs(const pterun_method_info& method, std::string_view text,
                               size_t& budget) {
  std::unique_ptr<TreeSpec> spec = ReadSpec(text, method.input_count, budget);
  if (!spec || spec->leaf_count() != method.input_count || spec->root().child_count != 2) return;
  const pterun_tree& args = spec->root().children[0];
  const pterun_tree& kwargs = spec->root().children[1];
  if (args.kind != PTERUN_TREE_TUPLE || kwargs.kind != PTERUN_TREE_DICT) return;
  std::vector<std::string> names(method.input_count);
  if (!NameLeaves(args, "", false, names, budget)) return;
  if (!NameLeaves(kwargs, "", false, names, budget)) return;

  signature_.args = &args;
  signature_.kwargs = &kwargs;
  signature_.needs_names = NeedsNames(spec->root(), {method.inputs, method.input_count});
  input_names_ = std::move(names);
  inputs_ = std::move(spec);
}

void CallSignature::ReadOutputs(const pterun_method_info& method, std::string_view text,
                                size_t& budget) {
  std::unique_ptr<TreeSpec> spec = ReadSpec(text, method.output_count, budget);
  if (!spec) return;
  const Infos others(method.outputs, method.output_count - spec->leaf_count());
  if (!AreChangedInputs(others, {method.inputs, method.input_count})) return;
  std::vector<std::string> names(method.output_count);
  if (!NameLeaves(spec->root(), "", false, names, budget)) return;

  signature_.result = &spec->root();
  output_names_ = std::move(names);
  outputs_ = std::move(spec);
}

}  // namespace pterun
