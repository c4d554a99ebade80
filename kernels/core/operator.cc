#include "kernels/core/operator.h"

#include "kernels/simd/kernels.h"

namespace pterun {

pterun_error* RegisterFamilies(std::initializer_list<OperatorFamily> families) {
  return Guard([&] {
    simd::CheckIsaSetting();
    for (const OperatorFamily family : families) {
      for (const pterun_operator& op : family) {
        if (op.name) Check(pterun_register_operator(&op));
      }
    }
  });
}

}  // namespace pterun
