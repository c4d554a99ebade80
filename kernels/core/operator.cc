#include "kernels/core/operator.h"

#include "kernels/simd/kernels.h"
#include "pterun/device.h"

namespace pterun {

pterun_error* RegisterFamilies(std::initializer_list<OperatorFamily> families) {
  return Guard([&] {
    simd::CheckIsaSetting();
    pterun_device cpu{};
    cpu.struct_size = sizeof(cpu);
    cpu.name = "cpu";
    cpu.variant = simd::Active().name;
    Check(pterun_register_device(&cpu));
    for (const OperatorFamily family : families) {
      for (const Definition& op : family) {
        if (op.name) Check(pterun_define_operator(&op));
      }
    }
  });
}

}  // namespace pterun
