// What to tell someone whose machine cannot run the installed wheel. Versions are as in Wheel.
#pragma once

#include <string>

namespace pterun::cuda {

std::string ExplainOldDriver(int driver_version);
// `sm` is 90 for sm_90.
std::string ExplainMissingCode(int index, int sm, int driver_version);
std::string ExplainNewerPtx(int index, int sm, int driver_version);

}  // namespace pterun::cuda
