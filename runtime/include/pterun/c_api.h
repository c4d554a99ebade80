/* Loads and runs ExecuTorch programs. Defined by libpterun. pterun/session.h has the options of a
 * load, and sessions.
 *
 * A function that can fail returns NULL, or an error that the caller must free. Strings are UTF-8.
 * Every function may be called from any thread.
 */
#ifndef PTERUN_C_API_H_
#define PTERUN_C_API_H_

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "pterun/export.h"

/* ---- Errors ---- */

typedef struct pterun_error pterun_error;

typedef int32_t pterun_error_code;
enum {
  PTERUN_ERROR_FILE = 1,        /* A file is missing or cannot be read. */
  PTERUN_ERROR_FORMAT = 2,      /* The bytes are not a whole, valid program. */
  PTERUN_ERROR_UNSUPPORTED = 3, /* The program is valid, but needs something that is not here. */
  PTERUN_ERROR_INPUT = 4,       /* The caller's arguments do not fit. */
  PTERUN_ERROR_EXECUTION = 5,   /* An operator refused the values that reached it. */
  PTERUN_ERROR_LIMIT = 6,       /* A limit was passed, or memory ran out. */
  PTERUN_ERROR_STATE = 7,       /* Mutable buffers are in use or half updated. */
  PTERUN_ERROR_CANCELLED = 8    /* The call was told to stop. */
};

/* Copies the message. Never returns NULL. */
PTERUN_API pterun_error* pterun_error_new(pterun_error_code code, const char* message);
PTERUN_API pterun_error_code pterun_error_get_code(const pterun_error* error);
PTERUN_API const char* pterun_error_get_message(const pterun_error* error);
PTERUN_API void pterun_error_free(pterun_error* error);

/* ---- Values ---- */

/* The numbers are those of ExecuTorch's ScalarType. */
typedef int32_t pterun_dtype;
enum {
  PTERUN_UINT8 = 0,
  PTERUN_INT8 = 1,
  PTERUN_INT16 = 2,
  PTERUN_INT32 = 3,
  PTERUN_INT64 = 4,
  PTERUN_FLOAT16 = 5,
  PTERUN_FLOAT32 = 6,
  PTERUN_FLOAT64 = 7,
  PTERUN_COMPLEX64 = 9,
  PTERUN_COMPLEX128 = 10,
  PTERUN_BOOL = 11,
  PTERUN_BFLOAT16 = 15,
  PTERUN_UINT16 = 27
};

/* As numpy and torch spell it, and an element's size in bytes. NULL and 0 for any other number. */
PTERUN_API const char* pterun_dtype_name(pterun_dtype dtype);
PTERUN_API size_t pterun_dtype_size(pterun_dtype dtype);

#define PTERUN_MAX_RANK 16

typedef struct pterun_tensor {
  void* data; /* The element at index 0, aligned to its size. */
  pterun_dtype dtype;
  int32_t rank;
  int64_t sizes[PTERUN_MAX_RANK];
  int64_t strides[PTERUN_MAX_RANK]; /* In elements. A method's inputs may have any. */
} pterun_tensor;

/* Copies between tensors of one shape and dtype, on the pool. They must not partly overlap. */
PTERUN_API pterun_error* pterun_tensor_copy(const pterun_tensor* to, const pterun_tensor* from);

typedef int32_t pterun_kind;
enum {
  PTERUN_KIND_NONE = 0,
  PTERUN_KIND_TENSOR = 1,
  PTERUN_KIND_INT = 2,
  PTERUN_KIND_DOUBLE = 3,
  PTERUN_KIND_BOOL = 4,
  PTERUN_KIND_STRING = 5,
  PTERUN_KIND_LIST = 6
};

typedef struct pterun_list {
  const struct pterun_value* const* items;
  size_t count;
} pterun_list;

typedef struct pterun_value {
  pterun_kind kind;
  union {
    pterun_tensor* tensor;
    int64_t integer;
    double real;
    bool boolean;
    const char* string;
    pterun_list list;
  } as;
} pterun_value;

/* ---- Programs ---- */

typedef struct pterun_program pterun_program;

/* A file if `path` is set, or else bytes, which must stay unchanged until the program is freed. */
typedef struct pterun_source {
  const char* path;
  const void* bytes;
  size_t size;
} pterun_source;

/* What a method declares about one input or output. */
typedef struct pterun_value_info {
  pterun_kind kind;
  /* For a number or a string: the one that the method was exported with. */
  pterun_value example;
  /* The rest is for a tensor. */
  pterun_dtype dtype;
  int32_t rank;
  bool is_dynamic; /* The sizes are upper bounds. */
  bool is_memory_planned;
  int64_t sizes[PTERUN_MAX_RANK];
  /* The axes from outermost in memory to innermost. An input that lies so is not copied. */
  int64_t dim_order[PTERUN_MAX_RANK];
} pterun_value_info;

/* An operator or a backend, and how many of a method's instructions call it. */
typedef struct pterun_use {
  const char* name;
  size_t calls;
} pterun_use;

typedef struct pterun_method_info {
  const char* name;
  const pterun_value_info* inputs;
  size_t input_count;
  const pterun_value_info* outputs;
  size_t output_count;
  const pterun_use* operators;
  size_t operator_count;
  const pterun_use* backends;
  size_t backend_count;
  const pterun_value_info* attributes; /* The weights and buffers that the file names. */
  size_t attribute_count;
} pterun_method_info;

typedef int32_t pterun_tree_kind;
enum {
  PTERUN_TREE_LEAF = 0,
  PTERUN_TREE_TUPLE = 1, /* Also a named tuple, and any class whose parts the file does not name. */
  PTERUN_TREE_LIST = 2,
  PTERUN_TREE_DICT = 3 /* Also a dataclass, and a Hugging Face ModelOutput. */
};

/* How inputs or outputs were nested in Python. */
typedef struct pterun_tree {
  pterun_tree_kind kind;
  pterun_value key; /* In a dict, a string or an int. Otherwise none. */
  size_t index;     /* Of a leaf: which input or output it is. */
  const struct pterun_tree* children;
  size_t child_count;
} pterun_tree;

/* How a method was called when it was exported. */
typedef struct pterun_signature {
  /* The keys and positions that lead to each, joined by dots: "mask", "past.0.1". A name is empty
   * if no key leads there: a file does not name positional arguments. */
  const char* const* input_names;
  size_t input_count;
  const char* const* output_names;
  size_t output_count;
  /* A tuple, a dict and anything. NULL if the file does not say. The inputs that a method changes
   * come first among its outputs, and are no part of the result. */
  const pterun_tree* args;
  const pterun_tree* kwargs;
  const pterun_tree* result;
  /* Two inputs that only their keys set apart could take each other's values. Their order is the
   * order of the keys at export, which a caller cannot be expected to know. */
  bool needs_names;
} pterun_signature;

/* Opens and verifies a .pte and the `data_count` .ptd files that hold its outside weights. It is an
 * error if they give different data for one key. */
PTERUN_API pterun_error* pterun_program_load(const pterun_source* pte, const pterun_source* data,
                                             size_t data_count, pterun_program** program);
PTERUN_API void pterun_program_free(pterun_program* program);
/* The constants and delegates that the .pte and the given .ptd files store. */
PTERUN_API int64_t pterun_program_weight_bytes(const pterun_program* program);

/* A .bpte loads as the program that it wraps, and also holds calls with their right answers. */
typedef struct pterun_bundled_case {
  const char* method;
  const pterun_value* inputs;
  size_t input_count;
  const pterun_value* expected;
  size_t expected_count;
} pterun_bundled_case;

/* Gives NULL if the index is out of range. The case lies in the file, so it is read-only, and valid
 * until the program is freed or the file changed. */
PTERUN_API pterun_error* pterun_program_bundled_case(const pterun_program* program, size_t index,
                                                     const pterun_bundled_case** found);

PTERUN_API size_t pterun_program_method_count(const pterun_program* program);
/* Valid until the program is freed. NULL if the index is out of range. */
PTERUN_API const pterun_method_info* pterun_program_method_info(const pterun_program* program,
                                                                size_t index);
/* Likewise. */
PTERUN_API const pterun_signature* pterun_program_method_signature(const pterun_program* program,
                                                                   size_t index);

/* ---- Methods ---- */

typedef struct pterun_method pterun_method;

/* Optimizes a method and packs its weights, unless the program has done so already. The result no
 * longer needs the program or its files. It is of the program's default session, except that each
 * result has its own copy of the mutable buffers that the file does not share between methods. */
PTERUN_API pterun_error* pterun_method_load(const pterun_program* program, const char* name,
                                            pterun_method** method);

typedef int32_t pterun_precision;
enum {
  PTERUN_PRECISION_F32 = 0,
  /* Where the device has instructions for it, float32 products round their factors to bfloat16.
   * Sums, and everything else, stay float32. */
  PTERUN_PRECISION_BF16 = 1
};
PTERUN_API pterun_error* pterun_method_load_at_precision(const pterun_program* program,
                                                         const char* name,
                                                         pterun_precision precision,
                                                         pterun_method** method);
PTERUN_API void pterun_method_free(pterun_method* method);

/* Valid until the method is freed. */
PTERUN_API const pterun_signature* pterun_method_signature(const pterun_method* method);

/* Takes the inputs in the file's order, and never writes to them. On success each output is the
 * caller's, to pass to pterun_output_free. Calls may overlap, unless they use one mutable buffer:
 * that is PTERUN_ERROR_STATE. So is any call on buffers that a failed call had begun to change,
 * until they are reset. */
PTERUN_API pterun_error* pterun_method_execute(pterun_method* method, const pterun_value* inputs,
                                               size_t input_count, pterun_value* outputs,
                                               size_t output_count);
/* pterun_method_execute, where `inputs[i]` is the input called `names[i]`. Those whose name is NULL
 * (all, if `names` is) are the remaining inputs in order, which is an error for one that has a name
 * if the signature has `needs_names`. A named input that was exported as None may be left out. */
PTERUN_API pterun_error* pterun_method_execute_named(pterun_method* method,
                                                     const char* const* names,
                                                     const pterun_value* inputs, size_t input_count,
                                                     pterun_value* outputs, size_t output_count);
PTERUN_API void pterun_output_free(pterun_value* output);

/* A tensor that lasts between calls. */
typedef struct pterun_buffer_info {
  const char* name; /* Empty unless it was exported with emit_mutable_buffer_names. */
  const pterun_value_info* value;
  bool has_first_contents; /* If the file gives none, it starts as zeros. */
} pterun_buffer_info;

/* Its mutable buffers. Valid until the method is freed. NULL past the last. */
PTERUN_API const pterun_buffer_info* pterun_method_buffer_info(const pterun_method* method,
                                                               size_t index);

/* Gives its mutable buffers, such as a KV cache, their first contents again. If a call is using
 * them, that happens when it ends. */
PTERUN_API void pterun_method_reset(pterun_method* method);

/* One operator's turn in a call, after optimization. */
typedef struct pterun_event {
  const char* name;            /* Lives as long as the process. */
  int64_t instruction;         /* Its place in the file. */
  int64_t start, duration;     /* In nanoseconds, from the start of the call. */
  const pterun_tensor* output; /* Its first, or NULL. Valid during the callback. */
} pterun_event;

/* pterun_method_execute, calling `observe` on this thread after each operator. The callback must
 * not throw or use the method, and its own time is left out of the events. */
PTERUN_API pterun_error* pterun_method_profile(
    pterun_method* method, const pterun_value* inputs, size_t input_count, pterun_value* outputs,
    size_t output_count, void (*observe)(void* context, const pterun_event* event), void* context);

/* ---- What this process can run ---- */

/* In order of registration; NULL past the last. The names live as long as the process. */
PTERUN_API const char* pterun_operator_name(size_t index);
PTERUN_API const char* pterun_backend_name(size_t index);

/* Loads a plugin (see pterun/plugin.h) for the life of the process. */
PTERUN_API pterun_error* pterun_load_library(const char* path);

/* ---- Limits, for every program that was not loaded with its own ---- */

typedef int32_t pterun_limit;
enum {
  /* Bytes, for each of a method's working memory, buffers and folded constants, and for each
   * output. At first, the machine's memory or the cgroup's limit, whichever is less. */
  PTERUN_LIMIT_MEMORY = 0,
  PTERUN_LIMIT_LOOP_TURNS = 1, /* In one call. */
  PTERUN_LIMIT_VALUES = 2      /* Tensors, numbers and lists in one method. */
};

PTERUN_API pterun_error* pterun_get_limit(pterun_limit limit, int64_t* value);
PTERUN_API pterun_error* pterun_set_limit(pterun_limit limit, int64_t value);

#endif /* PTERUN_C_API_H_ */
