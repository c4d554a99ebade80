/* Adds operators and backends to the process. Defined by libpterun.
 *
 * pterun's own kernels and its XNNPACK backend use only this interface, with pterun/operator.h and
 * pterun/pass.h. Callbacks must not throw.
 */
#ifndef PTERUN_PLUGIN_H_
#define PTERUN_PLUGIN_H_

#include "pterun/c_api.h"

/* ---- Libraries that register themselves ---- */

/* Calls `start`. Its error is what pterun_load_library returns, if that is loading the library.
 * Otherwise it is printed to stderr. */
PTERUN_API void pterun_plugin_start(pterun_error* (*start)(void));

#ifdef _WIN32
#define PTERUN_PLUGIN_VISIBLE __declspec(dllexport)
#else
#define PTERUN_PLUGIN_VISIBLE PTERUN_VISIBLE
#endif

#ifdef __cplusplus
#define PTERUN_PLUGIN_ENTRY extern "C" PTERUN_PLUGIN_VISIBLE
#define PTERUN_AT_LOAD(start) \
  [[maybe_unused]] static const int start##_at_load = (pterun_plugin_start(start), 0);
#else
#define PTERUN_PLUGIN_ENTRY PTERUN_PLUGIN_VISIBLE
#define PTERUN_AT_LOAD(start) \
  __attribute__((constructor)) static void start##_at_load(void) { pterun_plugin_start(start); }
#endif

/* Begins the function that registers a plugin's operators and backends:
 *
 *   PTERUN_PLUGIN(my_ops) { return pterun_register_operator(&my_operator); }
 *
 * It runs when the library is loaded, and is exported as pterun_register_my_ops. With MSVC, compile
 * it as C++. */
#define PTERUN_PLUGIN(name)                                                                        \
  static pterun_error* pterun_start_##name(void);                                                  \
  PTERUN_PLUGIN_ENTRY pterun_error* pterun_register_##name(void) { return pterun_start_##name(); } \
  PTERUN_AT_LOAD(pterun_start_##name)                                                              \
  static pterun_error* pterun_start_##name(void)

/* ---- Operators ---- */

/* One use of an operator. Input tensors may have any strides that are not negative. Only the
 * runtime makes one, so it may gain fields at its end. */
typedef struct pterun_call {
  const pterun_value* const* inputs;
  size_t input_count;
  pterun_value* const* outputs; /* A tensor arrives with its dtype set. */
  size_t output_count;
  void* scratch; /* In `run`: the bytes that `infer` reserved, aligned to 64. */
  void* user_data;
  void* stream;            /* In a device's kernel: where to put the work. See pterun/device.h. */
  uint64_t unused_outputs; /* Bit i: nothing reads output i. */
} pterun_call;

enum {
  /* `infer` may make outputs views of input 0. */
  PTERUN_OPERATOR_MAY_VIEW = 1,
  /* `infer` reads its inputs' elements. Without this flag their `data` is not valid there. */
  PTERUN_OPERATOR_SHAPE_READS_DATA = 2,
  /* The same inputs may give other outputs, so it is never evaluated at load. */
  PTERUN_OPERATOR_IMPURE = 4,
  /* As SHAPE_READS_DATA, but only for a call with a bool or uint8 tensor in a list. */
  PTERUN_OPERATOR_SHAPE_READS_MASKS = 8
};

typedef struct pterun_operator {
  const char* name;     /* As in a .pte: "aten::add.out". */
  uint32_t input_count; /* Its schema's arguments, less the out-arguments. */
  uint32_t flags;
  /* Bit i: it writes to input i. If it has no out-argument, it returns the first such input. */
  uint64_t mutated_inputs;
  /* The shape rule: checks the inputs and describes every output tensor. When shapes are static it
   * is called once for all runs. May be NULL if no output is a tensor. */
  pterun_error* (*infer)(pterun_call* call);
  /* Fills the outputs. Not called if they are all views, so it may be NULL if they always are. */
  pterun_error* (*run)(pterun_call* call);
  void* user_data;
} pterun_operator;

/* Copies the declaration. Registering the same functions again does nothing; registering others
 * under a name that is taken is an error that names both libraries. The functions' library must
 * stay loaded. */
PTERUN_API pterun_error* pterun_register_operator(const pterun_operator* declaration);

/* The next four are for `infer`. A `dim_order` lists the axes from outermost in memory to
 * innermost; NULL means 0, 1, 2 and so on. */

PTERUN_API pterun_error* pterun_call_set_output(pterun_call* call, size_t output, int32_t rank,
                                                const int64_t* sizes, const int64_t* dim_order);
/* Describes an output as elements of input 0, starting `offset` elements after its `data`. The
 * runtime copies them if sharing would be unsafe. */
PTERUN_API pterun_error* pterun_call_set_view(pterun_call* call, size_t output, int32_t rank,
                                              const int64_t* sizes, const int64_t* strides,
                                              int64_t offset);
/* Makes `run` see that input densely packed in this order, through a copy if need be. */
PTERUN_API pterun_error* pterun_call_require_layout(pterun_call* call, size_t input,
                                                    const int64_t* dim_order);
PTERUN_API pterun_error* pterun_call_reserve_scratch(pterun_call* call, size_t bytes);

/* An output that nothing reads needs a shape, but may be left unfilled. */
PTERUN_API bool pterun_call_output_is_used(const pterun_call* call, size_t output);

/* For `run`, in an operator that is IMPURE. Takes `count` positions of the session's stream of
 * random numbers and returns the first, for a counter-based generator to turn into numbers. */
PTERUN_API uint64_t pterun_call_take_random(pterun_call* call, uint64_t count);

/* ---- Backends ---- */

/* A backend runs nothing itself. It translates a delegate's blob into calls of registered
 * operators, which join the method's graph and are optimized with the rest of it. */

typedef struct pterun_graph pterun_graph;
typedef int32_t pterun_value_id;

typedef struct pterun_compile_spec {
  const char* key;
  const void* value;
  size_t size;
} pterun_compile_spec;

/* Valid during `translate` only. */
typedef struct pterun_delegate {
  const void* blob;
  size_t blob_size;
  const pterun_compile_spec* specs;
  size_t spec_count;
  /* Its inputs, then its outputs; the file does not say where one ends. A call added to the graph
   * must define each output. */
  const pterun_value_id* arguments;
  size_t argument_count;
} pterun_delegate;

typedef struct pterun_backend {
  const char* name;
  pterun_error* (*translate)(const pterun_delegate* delegate, pterun_graph* graph, void* user_data);
  void* user_data;
} pterun_backend;

/* Follows the same rules as pterun_register_operator. */
PTERUN_API pterun_error* pterun_register_backend(const pterun_backend* declaration);

/* The rest are for `translate`. A pass may call them too, but for pterun_graph_find_data,
 * pterun_graph_borrow_constant and pterun_graph_add_call. */

/* What is known of a tensor before any call runs. */
typedef struct pterun_declaration {
  pterun_dtype dtype;
  int32_t rank;
  bool is_dynamic; /* The sizes are upper bounds. */
  int64_t sizes[PTERUN_MAX_RANK];
} pterun_declaration;

/* Describes one of the delegate's arguments, and is an error unless that is a tensor. `dim_order`
 * gets the layout that the exporter planned for it, and needs room for PTERUN_MAX_RANK axes. */
PTERUN_API pterun_error* pterun_graph_describe_tensor(pterun_graph* graph, pterun_value_id id,
                                                      pterun_declaration* declaration,
                                                      int64_t* dim_order);
/* Finds the bytes that the program keeps under a key, in its own file or in a .ptd. */
PTERUN_API pterun_error* pterun_graph_find_data(pterun_graph* graph, const char* key,
                                                const void** bytes, size_t* size);

/* Copies a tensor, number, string or none into the graph. */
PTERUN_API pterun_error* pterun_graph_add_constant(pterun_graph* graph, const pterun_value* value,
                                                   pterun_value_id* id);
/* A row-major constant whose elements start the `size` bytes given, which must lie in the blob or
 * in data that was found. They are read from the file when needed, and never held twice. */
PTERUN_API pterun_error* pterun_graph_borrow_constant(pterun_graph* graph,
                                                      const pterun_declaration* declaration,
                                                      const void* bytes, size_t size,
                                                      pterun_value_id* id);
PTERUN_API pterun_error* pterun_graph_add_list(pterun_graph* graph, const pterun_value_id* items,
                                               size_t count, pterun_value_id* id);
/* A tensor for a call to define. Its shape comes from that operator's shape rule. */
PTERUN_API pterun_error* pterun_graph_add_tensor(pterun_graph* graph, pterun_dtype dtype,
                                                 pterun_value_id* id);
/* The same, but held to a shape. Only then can calls be fused across it, and its memory be planned
 * when shapes vary. */
PTERUN_API pterun_error* pterun_graph_add_declared_tensor(pterun_graph* graph,
                                                          const pterun_declaration* declaration,
                                                          pterun_value_id* id);
/* An int, a float or a bool for a call to define. */
PTERUN_API pterun_error* pterun_graph_add_number(pterun_graph* graph, pterun_kind kind,
                                                 pterun_value_id* id);
PTERUN_API pterun_error* pterun_graph_add_call(pterun_graph* graph, const char* operator_name,
                                               const pterun_value_id* inputs, size_t input_count,
                                               const pterun_value_id* outputs, size_t output_count);

#endif /* PTERUN_PLUGIN_H_ */
