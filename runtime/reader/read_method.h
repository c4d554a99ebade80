#pragma once

#include "runtime/reader/program.h"

namespace pterun {

// Translates one method, delegates included. The graph's constants borrow from the program.
Graph ReadMethod(const Program& program, std::string_view name);

}  // namespace pterun
