#include "runtime/backends/cuda/driver/advice.h"

#include <cstdlib>

#include "runtime/backends/cuda/driver/device_code.h"
#include "runtime/support/error.h"

namespace pterun::cuda {
namespace {

constexpr int kOrin = 87;
// From this CUDA line on, PyTorch counts sm_80 code as covering Orin.
constexpr int kOrinRunsSm80 = 13020;

std::string Line(int version) { return Text(CudaMajor(version), ".", version % 1000 / 10); }

// A cubin runs on later minors of its major, unless it is for one chip, as 9.0a is.
bool HasCubin(const Wheel& wheel, int sm) {
  for (const char* rest = wheel.arch_list; *rest;) {
    char* end;
    const long major = std::strtol(rest, &end, 10);
    const long built_for = 10 * major + std::strtol(end + 1, &end, 10);
    const bool must_match = *end == 'a' || (sm == kOrin && wheel.cuda < kOrinRunsSm80);
    if (built_for == sm || (!must_match && major == sm / 10 && built_for < sm)) return true;
    for (rest = end; *rest && *rest != ' ';) ++rest;
  }
  return false;
}

bool RunsOn(const Wheel& wheel, int driver_version) {
  return CudaMajor(wheel.cuda) <= CudaMajor(driver_version);
}

// Of the other wheels that suit, the one whose CUDA line is nearest to the installed one's.
template <typename Suits>
const Wheel* Nearest(const Suits& suits) {
  const auto distance = [](const Wheel* wheel) {
    return std::abs(wheel->cuda - kDeviceCode.installed.cuda);
  };
  const Wheel* nearest = nullptr;
  for (const Wheel* wheel = kDeviceCode.others; wheel->name; ++wheel) {
    if (suits(*wheel) && (!nearest || distance(wheel) < distance(nearest))) nearest = wheel;
  }
  return nearest;
}

const Wheel* NearestUsable(int sm, int driver_version) {
  return Nearest(
      [&](const Wheel& wheel) { return HasCubin(wheel, sm) && RunsOn(wheel, driver_version); });
}

std::string OrInstall(const Wheel* wheel) {
  return wheel ? Text(", or install ", wheel->name, ".") : ".";
}

}  // namespace

std::string ExplainOldDriver(int driver_version) {
  const Wheel* older = Nearest([&](const Wheel& wheel) { return RunsOn(wheel, driver_version); });
  return Text("NVIDIA's driver is for CUDA ", Line(driver_version), ", but ",
              kDeviceCode.installed.name, " needs one for CUDA ",
              CudaMajor(kDeviceCode.installed.cuda), ".0 or later. Update the driver",
              OrInstall(older));
}

std::string ExplainMissingCode(int index, int sm, int driver_version) {
  const std::string problem =
      Text("GPU ", index, " is sm_", sm, ", but ", kDeviceCode.installed.name,
           " has no code that it can load, only ", kDeviceCode.installed.arch_list, ".");
  if (const Wheel* usable = NearestUsable(sm, driver_version)) {
    return Text(problem, " Install ", usable->name, ".");
  }
  if (const Wheel* newer = Nearest([&](const Wheel& wheel) { return HasCubin(wheel, sm); })) {
    return Text(problem, " Update the driver, and install ", newer->name, ".");
  }
  return Text(problem, " Nor has another wheel; build one with ", sm / 10, ".", sm % 10,
              " in its arch list.");
}

std::string ExplainNewerPtx(int index, int sm, int driver_version) {
  return Text("GPU ", index, " is sm_", sm, ", for which ", kDeviceCode.installed.name,
              " has only PTX, and a driver for CUDA ", Line(driver_version),
              " cannot compile that. Update the driver to one for CUDA ",
              Line(kDeviceCode.installed.cuda), OrInstall(NearestUsable(sm, driver_version)));
}

}  // namespace pterun::cuda
