#pragma once

#include "runtime/reader/method_info.h"

namespace pterun {

// Throws if the method calls a registered operator with more or fewer arguments than that takes,
// as a file from another version of the operator does.
void CheckCalls(const pte::ExecutionPlan& plan);

}  // namespace pterun
