// What tests set and read, through gpu_driver.py, which explains each name.
#pragma once

#include <cstdint>
#include <string_view>

namespace test_driver {

struct Settings {
  int64_t version = 13000;
  int64_t devices = 2;
  int64_t sm = 90;
  int64_t memory_limit = int64_t{8} << 30;
  int64_t seed = 0;
  int64_t blocking = 0;
  int64_t host_memory = 0;
};
inline Settings settings;

int64_t& Counter(std::string_view name);

// The error that a test wants of this call of the function, or 0.
int PlannedFailure(std::string_view function);

// Notes a mistake of the caller's or of a kernel's, and prints it.
[[gnu::format(printf, 1, 2)]] void Report(const char* format, ...);

}  // namespace test_driver
