/* Adds passes, which rewrite a method's graph while it loads. Defined by libpterun.
 *
 * A pass reads the graph's nodes and values, adds values with the pterun_graph_add_* functions of
 * plugin.h, and sets, inserts and removes calls. The runtime checks what it writes. Its callback
 * must not throw, and several threads may run it at once, each on its own graph.
 */
#ifndef PTERUN_PASS_H_
#define PTERUN_PASS_H_

#include "pterun/operator.h"

/* A device's passes run after the common ones, stage by stage, and within a stage in the order of
 * their registration. After each stage the runtime folds constants and removes dead code. */
typedef int32_t pterun_pass_stage;
enum {
  PTERUN_STAGE_REWRITE = 0, /* The graph has no operator of any one device yet. */
  PTERUN_STAGE_LOWER = 1,   /* For choosing the device's own operators, and packing weights. */
  PTERUN_STAGE_FUSE = 2     /* The packed weights are constants now. */
};

typedef struct pterun_pass {
  size_t struct_size; /* sizeof(pterun_pass). Later versions may add fields. */
  const char* name;   /* For PTERUN_DISABLE_PASSES: letters, digits and underscores. */
  const char* device; /* Such as "cpu". */
  pterun_pass_stage stage;
  /* Its error fails the load. The graph is valid only during the call. */
  pterun_error* (*run)(pterun_graph* graph, void* user_data);
  void* user_data;
} pterun_pass;

/* Follows the same rules as pterun_register_operator, for each device and stage. It applies to the
 * methods that are loaded from then on. */
PTERUN_API pterun_error* pterun_register_pass(const pterun_pass* pass);

/* The rest are for a pass's `run`. Each takes time that does not grow with the graph. Set the
 * `struct_size` of a struct before one of them fills it. */

typedef struct pterun_graph_info {
  size_t struct_size;
  size_t node_count; /* Nodes keep their count and their indices until the pass returns. */
  pterun_precision precision;
} pterun_graph_info;

PTERUN_API pterun_error* pterun_graph_get_info(pterun_graph* graph, pterun_graph_info* info);

typedef struct pterun_node {
  size_t struct_size;
  /* As pterun_find_operator gives it. NULL for a removed call, and for the moves, labels and jumps
   * of control flow, which a pass cannot change. */
  const pterun_operator_definition* op;
  const pterun_value_id* inputs;
  size_t input_count;
  const pterun_value_id* outputs;
  size_t output_count;
  int32_t instruction; /* The file's instruction that messages and profiles attribute it to. */
  int32_t block;       /* Its basic block. Ignored in a node that is written. */
} pterun_node;

/* The arrays are valid until that node is set or removed. */
PTERUN_API pterun_error* pterun_graph_get_node(pterun_graph* graph, size_t index,
                                               pterun_node* node);
/* These two copy the node. Each tensor that it reads must be defined before it by the time the pass
 * returns. An inserted node comes after any that were inserted at that place earlier. */
PTERUN_API pterun_error* pterun_graph_set_node(pterun_graph* graph, size_t index,
                                               const pterun_node* node);
PTERUN_API pterun_error* pterun_graph_insert_node(pterun_graph* graph, size_t before,
                                                  const pterun_node* node);
PTERUN_API pterun_error* pterun_graph_remove_node(pterun_graph* graph, size_t index);

typedef struct pterun_value_description {
  size_t struct_size;
  pterun_kind kind;
  /* For a list these are false. Ask about its items. */
  bool is_constant;
  /* Every read sees the same contents: it has one definition at most, and nothing changes it. Only
   * such a value may be read at another place than the file reads it. */
  bool is_stable;

  /* As they were when the pass began. */
  int32_t reads;       /* Being an output of the method counts as one. */
  int32_t definition;  /* The node that defines a stable value, or -1. */
  int32_t sole_reader; /* The one reader of a stable value, if in its definition's block, or -1. */

  /* A tensor. The rank is -1 if only its operator's shape rule knows the shape. */
  pterun_declaration declaration;
  /* A constant tensor's elements and strides. `data` is NULL for any other, and for one that no
   * node read when the pass began, whose memory may have been freed. */
  const void* data;
  int64_t strides[PTERUN_MAX_RANK];

  /* A constant number or string, or a list's items. Valid until a value is added. */
  pterun_value literal;
  const pterun_value_id* items;
  size_t item_count;

  /* A tensor that the method returns row-major. Any layout will do, but another costs a copy. */
  bool is_row_major_output;
} pterun_value_description;

PTERUN_API pterun_error* pterun_graph_describe_value(pterun_graph* graph, pterun_value_id id,
                                                     pterun_value_description* description);

#endif /* PTERUN_PASS_H_ */
