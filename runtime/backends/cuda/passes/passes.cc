#include "runtime/backends/cuda/passes/passes.h"

namespace pterun::cuda {

void RegisterPasses() {
  for (const pterun_pass& pass : std::initializer_list<pterun_pass>{}) {
    Check(pterun_register_pass(&pass));
  }
}

}  // namespace pterun::cuda
