#include <pterun/c_api.h>
#include <stdio.h>

int main(int argc, char** argv) {
  const pterun_source source = {argv[argc - 1], NULL, 0};
  pterun_program* program;
  pterun_method* method;
  pterun_error* error = pterun_program_load(&source, NULL, 0, &program);
  if (!error) {
    puts("loaded");
    error = pterun_method_load(program, "forward", &method);
  }
  if (!error) return puts("ready") < 0;
  fprintf(stderr, "%s\n", pterun_error_get_message(error));
  return 1;
}
