// Prints each operator's name and how many inputs it takes.

#include <cstdio>

#include "runtime/registry/registry.h"

int main() {
  const auto& registry = pterun::OperatorRegistry();
  for (size_t index = 0; const char* name = registry.NameAt(index); ++index) {
    std::printf("%s %u\n", name, registry.Find(name)->input_count);
  }
}
