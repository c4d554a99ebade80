/* Prints what linear.pte makes of the numbers 0 to 7, on the GPU. */

#include <pterun/backend_cuda.h>
#include <pterun/session.h>
#include <stdio.h>
#include <stdlib.h>

static void check(pterun_error* error) {
  if (!error) return;
  fprintf(stderr, "%s\n", pterun_error_get_message(error));
  exit(1);
}

int main(int argc, char** argv) {
  const pterun_source source = {argv[argc - 1], NULL, 0};
  const pterun_load_options options = {.struct_size = sizeof(options), .device = "cuda"};
  pterun_program* program;
  pterun_method* method;
  check(pterun_program_load_with_options(&source, NULL, 0, &options, &program));
  check(pterun_method_load(program, "forward", &method));

  float numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};
  pterun_tensor tensor = {numbers, PTERUN_FLOAT32, 2, {2, 4}, {4, 1}};
  const pterun_value input = {PTERUN_KIND_TENSOR, {&tensor}};
  pterun_value output;
  check(pterun_method_execute(method, &input, 1, &output, 1));
  for (int i = 0; i < 6; ++i) printf("%.9g\n", ((const float*)output.as.tensor->data)[i]);
  pterun_output_free(&output);
  pterun_method_free(method);
  pterun_program_free(program);
  return 0;
}
