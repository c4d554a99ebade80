#pragma once

#include "kernels/core/workspace.h"

namespace pterun {

// An operator that is a class, with a shape rule, Infer(), and a kernel, Run().
template <typename Op>
void InTwoSteps(Workspace& space) {
  if (space.is_planning()) return Op{space.call}.Infer();
  if constexpr (requires(Op op) { op.Run(); }) Op{space.call}.Run();
}

}  // namespace pterun
