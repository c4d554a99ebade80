// The functions of pterun/operator.h and pterun/pass.h.

#include "pterun/pass.h"
#include "runtime/passes/graph_editor.h"
#include "runtime/registry/registry.h"
#include "runtime/registry/sized_struct.h"

namespace pterun {
namespace {

GraphEditor& EditorOf(pterun_graph* graph) {
  if (graph->user != pterun_graph::User::kPass) {
    Throw(PTERUN_ERROR_INPUT, "the functions of pterun/pass.h are not for a backend");
  }
  return *static_cast<GraphEditor*>(graph);
}

const pterun_operator_definition* FindDefinition(const char* name) {
  if (const Operator* op = OperatorRegistry().Find(name)) return &op->definition;
  if (!FindSchema(standard::kOperators, name)) {
    Throw(PTERUN_ERROR_INPUT, "no operator is named '", name, "'");
  }
  return nullptr;
}

}  // namespace
}  // namespace pterun

using pterun::EditorOf;
using pterun::Guard;
using pterun::ReadSized;
using pterun::WriteSized;

pterun_error* pterun_define_operator(const pterun_operator_definition* definition) {
  return Guard([&] { pterun::OperatorRegistry().Add(definition); });
}

pterun_error* pterun_find_operator(const char* name,
                                   const pterun_operator_definition** definition) {
  *definition = nullptr;
  return Guard([&] { *definition = pterun::FindDefinition(name); });
}

pterun_error* pterun_find_argument(const pterun_operator_definition* definition, const char* name,
                                   size_t* position) {
  return Guard([&] {
    if (!definition) pterun::Throw(PTERUN_ERROR_INPUT, "a missing operator has no arguments");
    *position = pterun::PositionOf(*definition, name);
  });
}

pterun_error* pterun_register_pass(const pterun_pass* pass) {
  return Guard([&] { pterun::PassRegistry().Add(pass); });
}

pterun_error* pterun_graph_get_info(pterun_graph* graph, pterun_graph_info* info) {
  return Guard([&] { WriteSized(*info, EditorOf(graph).Info(), "pterun_graph_info"); });
}

pterun_error* pterun_graph_get_node(pterun_graph* graph, size_t index, pterun_node* node) {
  return Guard([&] { WriteSized(*node, EditorOf(graph).GetNode(index), "pterun_node"); });
}

pterun_error* pterun_graph_set_node(pterun_graph* graph, size_t index, const pterun_node* node) {
  return Guard([&] { EditorOf(graph).SetNode(index, ReadSized(node, "pterun_node")); });
}

pterun_error* pterun_graph_insert_node(pterun_graph* graph, size_t before,
                                       const pterun_node* node) {
  return Guard([&] { EditorOf(graph).InsertNode(before, ReadSized(node, "pterun_node")); });
}

pterun_error* pterun_graph_remove_node(pterun_graph* graph, size_t index) {
  return Guard([&] { EditorOf(graph).RemoveNode(index); });
}

pterun_error* pterun_graph_describe_value(pterun_graph* graph, pterun_value_id id,
                                          pterun_value_description* description) {
  return Guard(
      [&] { WriteSized(*description, EditorOf(graph).Describe(id), "pterun_value_description"); });
}
