/* Adds a device to the process: memory, streams and kernels. Defined by libpterun.
 *
 * The runtime gives each call to the chosen device if that has a kernel for it, and otherwise to
 * the operator's own kernel on the CPU. It inserts the copies and the waits. Numbers, shapes and
 * conditions stay on the host. Callbacks must not throw, and any thread may call them.
 */
#ifndef PTERUN_DEVICE_H_
#define PTERUN_DEVICE_H_

#include "pterun/plugin.h"

/* How a device runs one call of a graph. The runtime zeroes it, and may add fields at its end. */
typedef struct pterun_kernel {
  /* Takes the place of the operator's shape rule, to choose other layouts or scratch. May be NULL,
   * and then `run` must take outputs in whichever dense layout that rule gives. */
  pterun_error* (*infer)(pterun_call* call);
  /* Puts the work on `call->stream`. The tensors and the scratch are in the device's memory. The
   * call and the descriptions of its values change after it returns. */
  pterun_error* (*run)(pterun_call* call);
  void* user_data;
} pterun_kernel;

/* `context` is what `open` gave. A stream does its work in order, at any time up to the next
 * `wait`, and is used by one thread at a time. */
typedef struct pterun_device {
  size_t struct_size; /* sizeof(pterun_device). Later versions may add fields. */
  const char* name;   /* As a load names it. It has no colon. */
  /* All that its packing depends on besides its code, such as an instruction set. Packed weights
   * are cached under it. May be NULL. */
  const char* variant;
  void* user_data;

  /* Gives the context of "name:index", which lasts as long as the process. It may be called again
   * for an index. If it is NULL, there is only index 0, whose context is `user_data`. */
  pterun_error* (*open)(void* user_data, int32_t index, void** context);

  /* Fills `kernel` and returns true if the device can run this call. Its tensors have their dtypes
   * and any declared sizes, and only constants have values. It is not asked about an operator that
   * is always a view, or one whose shape rule reads elements. May be NULL. */
  bool (*find_kernel)(void* context, const pterun_operator* op, const pterun_call* call,
                      pterun_kernel* kernel);

  /* A device that computes at once in the host's memory, as the CPU does, leaves all the rest NULL.
   * Any other gives them all. */

  /* Aligned to 64. The host never reads or writes it, but does add offsets to the address. */
  pterun_error* (*allocate)(void* context, size_t bytes, void** data);
  /* No stream has work left that uses it. */
  void (*deallocate)(void* context, void* data);

  pterun_error* (*new_stream)(void* context, void** stream);
  /* It has no work left. */
  void (*free_stream)(void* stream);
  /* Returns when the stream has no work left, even if some failed. Gives the first failure. */
  pterun_error* (*wait)(void* stream);

  /* Has finished reading the host's bytes when it returns. */
  pterun_error* (*upload)(void* stream, void* to, const void* from, size_t bytes);
  /* The bytes are on the host after the next `wait`. */
  pterun_error* (*download)(void* stream, void* to, const void* from, size_t bytes);
  /* Within the device, between tensors of one shape and dtype and any strides. */
  pterun_error* (*copy)(void* stream, const pterun_tensor* to, const pterun_tensor* from);
  pterun_error* (*zero)(void* stream, void* data, size_t bytes);

  /* Give these four or none. Between `begin_recording` and `end_recording` the stream's kernels,
   * copies and zeroing are not done, but kept. The runtime records only calls that have run before
   * with the same shapes, and replays them only at the same addresses. If recording fails, the
   * stream must go on working, and the runtime runs those calls one by one. */
  pterun_error* (*begin_recording)(void* stream);
  pterun_error* (*end_recording)(void* stream, void** recording);
  pterun_error* (*replay)(void* stream, void* recording);
  /* Its stream has no work left. */
  void (*free_recording)(void* context, void* recording);

  /* Give these three or none. They let callers pass and get tensors in the device's memory. */
  /* The stream's later work waits for all that is now on pterun_execute_options::input_stream. */
  pterun_error* (*follow)(void* stream, void* callers_stream);
  pterun_error* (*allocate_output)(void* context, size_t bytes, void** data);
  /* The caller's own streams may still have work that uses it. */
  void (*deallocate_output)(void* context, void* data);
} pterun_device;

/* Follows the same rules as pterun_register_operator. */
PTERUN_API pterun_error* pterun_register_device(const pterun_device* declaration);

#endif /* PTERUN_DEVICE_H_ */
