#include "runtime/backends/cuda/passes/passes.h"

namespace pterun::cuda {

void RegisterPasses() {
  for (const pterun_pass& pass : std::initializer_list<pterun_pass>{
           // Last, so that it takes only what no larger kernel has absorbed.
           {sizeof(pterun_pass),
            "fuse_elementwise",
            "cuda",
            PTERUN_STAGE_FUSE,
            FuseElementwise,
            {}},
       }) {
    Check(pterun_register_pass(&pass));
  }
}

}  // namespace pterun::cuda
