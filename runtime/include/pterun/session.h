/* The options of a load, and sessions. Defined by libpterun.
 *
 * A program owns the weights. A session owns what calls change: mutable buffers, such as a KV
 * cache, and a stream of random numbers. Sessions are independent, and any number may run at once.
 *
 * A struct that starts with `struct_size` may gain fields in later versions. Zero it, and set that
 * field to its sizeof.
 */
#ifndef PTERUN_SESSION_H_
#define PTERUN_SESSION_H_

#include "pterun/c_api.h"

/* ---- Loading ---- */

/* A field that is 0 or NULL has its default. */
typedef struct pterun_load_options {
  size_t struct_size;
  const char* device; /* "cpu", or a registered device's name, perhaps with an index: "name:1". */
  const char* cache;  /* A folder that keeps packed weights for other processes and later starts. */
  int32_t threads;    /* For each call. The default follows pterun_set_num_threads. */
  pterun_precision precision;
  /* The defaults follow pterun_set_limit. */
  int64_t memory_limit;
  int64_t loop_turns_limit;
  int64_t values_limit;
} pterun_load_options;

/* pterun_program_load, with options unless they are NULL. */
PTERUN_API pterun_error* pterun_program_load_with_options(const pterun_source* pte,
                                                          const pterun_source* data,
                                                          size_t data_count,
                                                          const pterun_load_options* options,
                                                          pterun_program** program);

/* ---- Sessions ---- */

typedef struct pterun_session pterun_session;

/* The program's own, which is freed with it. */
PTERUN_API pterun_session* pterun_program_default_session(const pterun_program* program);

/* Sessions with one seed draw the same random numbers. If `seed` is NULL, the system picks one. */
PTERUN_API pterun_error* pterun_session_new(const pterun_program* program, const uint64_t* seed,
                                            pterun_session** session);
/* A new session whose buffers hold what these do. Its random numbers go on from the same place,
 * unless it is given a seed. PTERUN_ERROR_STATE during a call on the buffers, or after one that
 * left them half updated. */
PTERUN_API pterun_error* pterun_session_copy(const pterun_session* session, const uint64_t* seed,
                                             pterun_session** copy);
PTERUN_API void pterun_session_free(pterun_session* session);

/* A method that runs on this session's buffers, for the caller to pass to pterun_method_free. The
 * program must not have been freed, but the result needs neither it nor the session. */
PTERUN_API pterun_error* pterun_session_load_method(pterun_session* session, const char* name,
                                                    pterun_method** method);

/* pterun_method_reset for every method that was loaded from it. A session that has a seed starts
 * its numbers again. */
PTERUN_API void pterun_session_reset(pterun_session* session);
/* Makes the calls that are running now fail with PTERUN_ERROR_CANCELLED before their next operator.
 * So does a method's load, at its end. Later calls are not affected. A signal handler may call it.
 */
PTERUN_API void pterun_session_cancel(pterun_session* session);

/* ---- Calls ---- */

/* The operators that compute on the CPU although the method is on another device, and how many of
 * its calls they have. Arithmetic on numbers is left out. Valid until the method is freed. NULL
 * past the last. */
PTERUN_API const pterun_use* pterun_method_cpu_operator(const pterun_method* method, size_t index);

/* The functions are called on the calling thread, and may be NULL. They must not throw. */
typedef struct pterun_execute_options {
  size_t struct_size;
  void* context;
  void (*observe)(void* context, const pterun_event* event); /* As for pterun_method_profile. */
  bool (*should_stop)(void* context); /* Asked between operators. True cancels the call. */

  /* The rest is for a program on a device that has its own memory. A tensor there has no negative
   * stride, and is read where it lies if it has the declared layout. */
  const bool* inputs_on_device; /* One for each input. NULL if they are all on the host. */
  void* input_stream;           /* Where they are being computed, such as a CUstream. */
  bool outputs_on_device;       /* They are complete when the call returns. */
} pterun_execute_options;

/* pterun_method_execute, with options unless they are NULL. */
PTERUN_API pterun_error* pterun_method_execute_with_options(
    pterun_method* method, const pterun_value* inputs, size_t input_count, pterun_value* outputs,
    size_t output_count, const pterun_execute_options* options);

#endif /* PTERUN_SESSION_H_ */
