/* A pass that writes relu(x) as clamp(x, min=0), as a device with only the second would need. */

#include <pterun/pass.h>

#define TRY(call)                 \
  do {                            \
    pterun_error* error = (call); \
    if (error) return error;      \
  } while (0)

static pterun_error* rewrite(pterun_graph* graph, void* user_data) {
  (void)user_data;
  /* A misspelt name is an error. An operator that this process lacks is NULL. */
  const pterun_operator_definition *relu, *clamp;
  TRY(pterun_find_operator("aten::relu.out", &relu));
  TRY(pterun_find_operator("aten::clamp.out", &clamp));
  if (!relu || !clamp) return NULL;

  size_t from, self, min, max;
  TRY(pterun_find_argument(relu, "self", &from));
  TRY(pterun_find_argument(clamp, "self", &self));
  TRY(pterun_find_argument(clamp, "min", &min));
  TRY(pterun_find_argument(clamp, "max", &max));

  const pterun_value zero = {.kind = PTERUN_KIND_INT}, none = {.kind = PTERUN_KIND_NONE};
  pterun_value_id inputs[3];
  TRY(pterun_graph_add_constant(graph, &zero, &inputs[min]));
  TRY(pterun_graph_add_constant(graph, &none, &inputs[max]));

  pterun_graph_info info = {.struct_size = sizeof(info)};
  TRY(pterun_graph_get_info(graph, &info));
  for (size_t index = 0; index < info.node_count; ++index) {
    pterun_node node = {.struct_size = sizeof(node)};
    TRY(pterun_graph_get_node(graph, index, &node));
    if (node.op != relu) continue;
    inputs[self] = node.inputs[from];
    node.op = clamp;
    node.inputs = inputs;
    node.input_count = 3;
    TRY(pterun_graph_set_node(graph, index, &node));
  }
  return NULL;
}

PTERUN_PLUGIN(relu_as_clamp) {
  const pterun_pass pass = {.struct_size = sizeof(pass),
                            .name = "relu_as_clamp",
                            .device = "cpu",
                            .stage = PTERUN_STAGE_REWRITE,
                            .run = rewrite};
  return pterun_register_pass(&pass);
}
