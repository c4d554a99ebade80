#include "runtime/executor/named_inputs.h"

#include <algorithm>
#include <optional>

#include "runtime/executor/signature.h"

namespace pterun {
namespace {

size_t IndexOf(const Graph& graph, std::string_view name) {
  const std::vector<std::string>& names = graph.input_names;
  const auto matches = name.empty() ? 0 : std::ranges::count(names, name);
  if (matches == 0) {
    Throw(PTERUN_ERROR_INPUT, "has no input '", name, "'; its named inputs are ",
          NamedInputs(graph));
  }
  // A key may hold a dot, which also joins keys.
  if (matches > 1) Throw(PTERUN_ERROR_INPUT, "has ", matches, " inputs called '", name, "'");
  return std::ranges::find(names, name) - names.begin();
}

}  // namespace

std::vector<pterun_value> OrderInputs(const Graph& graph, bool needs_names,
                                      const char* const* names,
                                      std::span<const pterun_value> inputs) {
  std::vector<std::optional<pterun_value>> by_name(graph.inputs.size());
  std::vector<pterun_value> unnamed;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!names || !names[i]) {
      unnamed.push_back(inputs[i]);
      continue;
    }
    const size_t index = IndexOf(graph, names[i]);
    if (by_name[index]) Throw(PTERUN_ERROR_INPUT, InputLabel(graph, index), " is given twice");
    by_name[index] = inputs[i];
  }

  const bool leaves_some_out = inputs.size() < graph.inputs.size();
  std::vector<pterun_value> ordered;
  size_t used = 0;
  for (size_t index = 0; index < graph.inputs.size(); ++index) {
    const bool has_name = !graph.input_names[index].empty();
    if (by_name[index]) {
      ordered.push_back(*by_name[index]);
    } else if (has_name && leaves_some_out && graph.IsNone(graph.inputs[index])) {
      ordered.push_back({});
    } else if (used == unnamed.size()) {
      if (!has_name) CheckInputCount(graph, inputs.size());
      Throw(PTERUN_ERROR_INPUT, InputLabel(graph, index), " is missing");
    } else if (has_name && needs_names) {
      Throw(PTERUN_ERROR_INPUT, "the inputs ", NamedInputs(graph),
            " could be swapped if given by position; give them by name");
    } else {
      ordered.push_back(unnamed[used++]);
    }
  }
  if (used < unnamed.size()) {
    if (inputs.size() == unnamed.size()) CheckInputCount(graph, inputs.size());
    Throw(PTERUN_ERROR_INPUT, "has no input left for ", unnamed.size() - used, " of the ",
          unnamed.size(), " given by position");
  }
  return ordered;
}

}  // namespace pterun
