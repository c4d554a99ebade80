/* Defines operators with named arguments and traits, and looks them up. Defined by libpterun. */
#ifndef PTERUN_OPERATOR_H_
#define PTERUN_OPERATOR_H_

#include "pterun/plugin.h"

/* Traits, which share an operator's `flags` with those of plugin.h. Passes rely on them. */
enum {
  /* It reads its inputs' shapes, and never their elements. */
  PTERUN_OPERATOR_READS_ONLY_SHAPES = 16,
  /* In eager PyTorch its outputs are views of input 0. */
  PTERUN_OPERATOR_VIEW = 32,
  /* Its output equals input 0, if the two have one dtype. */
  PTERUN_OPERATOR_COPY = 64,
  /* Its output is input 0's elements, in row-major order, in the shape of its argument `size`. */
  PTERUN_OPERATOR_RESHAPE = 128,
  /* Its tensors broadcast, and each element of its output comes from one element of each. */
  PTERUN_OPERATOR_ELEMENTWISE = 256,
  /* Its `run` is right even if output 0 has the memory of inputs with its dtype, shape and strides.
   * The runtime arranges that where nothing reads them later, which spares the caches. */
  PTERUN_OPERATOR_MAY_OVERWRITE = 512
};

typedef struct pterun_operator_definition {
  size_t struct_size; /* sizeof(pterun_operator_definition). Later versions may add fields. */
  const char* name;   /* As in a .pte: "aten::add.out". */
  /* The names of its schema's arguments, less the out-arguments, with spaces between them. One that
   * it writes to ends in "!", as in "self! src non_blocking". */
  const char* arguments;
  uint32_t flags;
  /* These are as in pterun_operator. */
  pterun_error* (*infer)(pterun_call* call);
  pterun_error* (*run)(pterun_call* call);
  void* user_data;
} pterun_operator_definition;

/* Follows the same rules as pterun_register_operator. An operator that comes through that function
 * has the arguments "arg0 arg1 ...". */
PTERUN_API pterun_error* pterun_define_operator(const pterun_operator_definition* definition);

/* Gives the runtime's copy of a definition, which lasts as long as the process. It gives NULL for a
 * standard operator that this process lacks, and any other unknown name is an error. */
PTERUN_API pterun_error* pterun_find_operator(const char* name,
                                              const pterun_operator_definition** definition);

/* It is an error if the operator has no such argument. */
PTERUN_API pterun_error* pterun_find_argument(const pterun_operator_definition* definition,
                                              const char* name, size_t* position);

#endif /* PTERUN_OPERATOR_H_ */
