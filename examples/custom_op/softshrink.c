/* example::softshrink(Tensor x, float threshold) -> Tensor moves each element towards zero. */

#include <pterun/operator.h>
#include <pterun/threadpool.h>

enum { kElementsPerTask = 16384 };

/* The shape rule. A file can pass anything, so it checks all that the kernel relies on. */
static pterun_error* infer(pterun_call* call) {
  const pterun_value *x = call->inputs[0], *threshold = call->inputs[1];
  if (x->kind != PTERUN_KIND_TENSOR || x->as.tensor->dtype != PTERUN_FLOAT32 ||
      threshold->kind != PTERUN_KIND_DOUBLE || call->output_count != 1 ||
      call->outputs[0]->kind != PTERUN_KIND_TENSOR ||
      call->outputs[0]->as.tensor->dtype != PTERUN_FLOAT32) {
    return pterun_error_new(PTERUN_ERROR_UNSUPPORTED, "takes and returns a float32 tensor");
  }
  pterun_error* error = pterun_call_require_layout(call, 0, NULL);
  if (error) return error;
  return pterun_call_set_output(call, 0, x->as.tensor->rank, x->as.tensor->sizes, NULL);
}

static size_t count_elements(const pterun_tensor* tensor) {
  size_t count = 1;
  for (int32_t axis = 0; axis < tensor->rank; ++axis) count *= (size_t)tensor->sizes[axis];
  return count;
}

static void run_task(void* context, size_t task) {
  const pterun_call* call = (const pterun_call*)context;
  const float* x = (const float*)call->inputs[0]->as.tensor->data;
  const float threshold = (float)call->inputs[1]->as.real;
  float* y = (float*)call->outputs[0]->as.tensor->data;
  const size_t count = count_elements(call->outputs[0]->as.tensor);
  for (size_t i = task * kElementsPerTask; i < count && i < (task + 1) * kElementsPerTask; ++i) {
    y[i] = x[i] - (x[i] > threshold ? threshold : x[i] < -threshold ? -threshold : x[i]);
  }
}

static pterun_error* run(pterun_call* call) {
  const size_t count = count_elements(call->outputs[0]->as.tensor);
  pterun_parallel_for((count + kElementsPerTask - 1) / kElementsPerTask, run_task, call);
  return NULL;
}

PTERUN_PLUGIN(softshrink) {
  const pterun_operator_definition definition = {
      sizeof(definition), "example::softshrink.out", "x threshold", 0, infer, run, NULL};
  return pterun_define_operator(&definition);
}
