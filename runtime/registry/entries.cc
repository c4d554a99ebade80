#include "runtime/registry/entries.h"

#include "runtime/registry/sized_struct.h"
#include "runtime/support/operators.h"

namespace pterun {
namespace {

static_assert(std::ranges::is_sorted(standard::kOperators, {}, [](const Schema& schema) {
  return std::string_view(schema.name);
}));

// What an operator computes, as against how one kernel goes about it.
constexpr uint32_t kMeaning =
    traits::kView | traits::kCopy | traits::kReshape | traits::kElementwise;

void RequireComplete(bool is_complete) {
  if (!is_complete) Throw(PTERUN_ERROR_INPUT, "a declaration needs a name and its functions");
}

bool IsIdentifier(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](char c) {
    return c == '_' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  });
}

const Schema* StandardSchema(const pterun_operator& op) {
  const Schema* schema = FindSchema(standard::kOperators, op.name);
  return schema && CountArguments(schema->arguments) == op.input_count ? schema : nullptr;
}

}  // namespace

Operator::Operator(const pterun_operator& declaration) : pterun_operator(declaration) {
  RequireComplete(name);
  if (!StandardSchema(*this)) {
    for (uint32_t i = 0; i < input_count; ++i) {
      const bool is_mutated = i < 64 && (mutated_inputs >> i & 1);
      arguments_ += Text(i == 0 ? "" : " ", "arg", i, is_mutated ? "!" : "");
    }
  }
  Finish();
}

Operator::Operator(const pterun_operator_definition* given) : pterun_operator{} {
  const pterun_operator_definition read = ReadSized(given, "pterun_operator_definition");
  RequireComplete(read.name && read.arguments);
  name = read.name;
  flags = read.flags;
  infer = read.infer;
  run = read.run;
  user_data = read.user_data;
  arguments_ = read.arguments;
  ForEachArgument(arguments_, [&](size_t position, std::string_view argument, bool is_mutated) {
    if (!IsIdentifier(argument) || FindArgument(arguments_, argument) != position ||
        (is_mutated && position >= 64)) {
      Throw(PTERUN_ERROR_INPUT, name, " cannot have '", argument, "' as argument ", position);
    }
    if (is_mutated) mutated_inputs |= uint64_t{1} << position;
    ++input_count;
  });
  Finish();
}

void Operator::Finish() {
  RequireComplete(run || (infer && (flags & PTERUN_OPERATOR_MAY_VIEW)));
  if (const Schema* schema = StandardSchema(*this)) {
    arguments_ = schema->arguments;
    flags |= schema->flags & kMeaning;
  }
  key = name;
  name = key.c_str();
  definition = {sizeof(definition), name, arguments_.c_str(), flags, infer, run, user_data};
  code[0] = reinterpret_cast<const void*>(run ? run : infer);
  code[1] = reinterpret_cast<const void*>(infer);
  code[2] = user_data;
  if ((flags & kMeaning) && input_count == 0) {
    Throw(PTERUN_ERROR_INPUT, name, " has traits that need an input");
  }
  if (flags & traits::kReshape) PositionOf(definition, "size");
}

Backend::Backend(const pterun_backend& declaration) : pterun_backend(declaration) {
  RequireComplete(name && translate);
  key = name;
  name = key.c_str();
  code[0] = reinterpret_cast<const void*>(translate);
  code[2] = user_data;
}

DevicePass::DevicePass(const pterun_pass* pass) : pterun_pass(ReadSized(pass, "pterun_pass")) {
  RequireComplete(name && device && run);
  name_ = name;
  device_ = device;
  name = name_.c_str();
  device = device_.c_str();
  if (!IsIdentifier(name_) || name_ == "all") {
    Throw(PTERUN_ERROR_INPUT, "a pass cannot be named '", name, "'");
  }
  if (stage < PTERUN_STAGE_REWRITE || stage > PTERUN_STAGE_FUSE) {
    Throw(PTERUN_ERROR_INPUT, "the pass ", name, " is for stage ", stage, ", which does not exist");
  }
  key = Text("the pass ", name, " in stage ", stage, " of ", device);
  code[0] = reinterpret_cast<const void*>(run);
  code[2] = user_data;
}

}  // namespace pterun
