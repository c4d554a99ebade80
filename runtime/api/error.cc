#include <string>

#include "pterun/c_api.h"

struct pterun_error {
  pterun_error_code code;
  std::string message;
};

namespace {

// Short enough to need no allocation.
pterun_error out_of_memory{PTERUN_ERROR_LIMIT, "out of memory"};

}  // namespace

pterun_error* pterun_error_new(pterun_error_code code, const char* message) {
  try {
    return new pterun_error{code, message ? message : ""};
  } catch (const std::exception&) {
    return &out_of_memory;
  }
}

pterun_error_code pterun_error_get_code(const pterun_error* error) { return error->code; }

const char* pterun_error_get_message(const pterun_error* error) { return error->message.c_str(); }

void pterun_error_free(pterun_error* error) {
  if (error != &out_of_memory) delete error;
}
