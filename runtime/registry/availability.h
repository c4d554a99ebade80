#pragma once

#include "pterun/c_api.h"

namespace pterun {

// Throws one error that names every operator and backend that the method lacks, and what to do.
void CheckAvailable(const pterun_method_info& method);

}  // namespace pterun
