#include "tests/cuda/driver/controls.h"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#include "tests/cuda/driver/api.h"

namespace test_driver {
namespace {

constexpr std::pair<std::string_view, int64_t Settings::*> kSettings[] = {
    {"version", &Settings::version},
    {"devices", &Settings::devices},
    {"sm", &Settings::sm},
    {"memory_limit", &Settings::memory_limit},
    {"seed", &Settings::seed},
    {"blocking", &Settings::blocking},
    {"host_memory", &Settings::host_memory},
};

struct Failure {
  int error;
  int calls_before;
};

auto& counters = *new std::map<std::string, int64_t, std::less<>>;
auto& failures = *new std::map<std::string, Failure, std::less<>>;
auto& reports = *new std::string;

bool Set(std::string_view name, int64_t value) {
  for (const auto& [known, field] : kSettings) {
    if (name != known) continue;
    settings.*field = value;
    return true;
  }
  return false;
}

// For a process that a test starts. A function's name gives the error of its first call.
bool ReadEnvironment() {
  const char* text = std::getenv("TEST_DRIVER_SETTINGS");
  char name[64];
  long value;
  for (int used; text && std::sscanf(text, " %63[^=]=%ld%n", name, &value, &used) == 2;
       text += used) {
    if (!Set(name, value)) failures[name] = {int(value), 0};
  }
  return true;
}
const bool has_read_environment = ReadEnvironment();

}  // namespace

int64_t& Counter(std::string_view name) {
  const auto found = counters.find(name);
  return found != counters.end() ? found->second : counters[std::string(name)];
}

int PlannedFailure(std::string_view function) {
  const auto found = failures.find(function);
  if (found == failures.end() || found->second.calls_before-- > 0) return 0;
  return failures.extract(found).mapped().error;
}

void Report(const char* format, ...) {
  char line[600];
  va_list values;
  va_start(values, format);
  std::vsnprintf(line, sizeof(line), format, values);
  va_end(values);
  std::fprintf(stderr, "test driver: %s\n", line);
  reports.append(line).append("\n");
}

#pragma GCC visibility push(default)
extern "C" {

bool test_set(const char* name, int64_t value) {
  const Lock lock;
  return Set(name, value);
}

void test_fail(const char* function, int error, int calls_before) {
  const Lock lock;
  failures[function] = {error, calls_before};
}

void test_reset() {
  const Lock lock;
  settings = {};
  failures.clear();
  ReadEnvironment();
  Counter("order") = 0;
  for (Context& context : contexts) context.error = CUDA_SUCCESS;
}

// These texts last until the thread's next call.

const char* test_counters() {
  const Lock lock;
  thread_local std::string text;
  text.clear();
  for (const auto& [name, count] : counters) text += name + " " + std::to_string(count) + "\n";
  return text.c_str();
}

const char* test_take_reports() {
  const Lock lock;
  thread_local std::string text;
  text = std::exchange(reports, {});
  return text.c_str();
}

// For stand-ins of NVIDIA's libraries.

void test_report(const char* problem) {
  const Lock lock;
  Report("%s", problem);
}

bool test_is_device_memory(const void* data, size_t bytes) {
  const Lock lock;
  const Allocation* allocation = FindAllocation(uintptr_t(data));
  return allocation && allocation->device != kPinned && allocation->Holds(uintptr_t(data), bytes);
}
}
#pragma GCC visibility pop

}  // namespace test_driver
