// What differs between the wheels of one platform. cuda_device_code() in defs.bzl defines it.
#pragma once

namespace pterun::cuda {

struct Wheel {
  const char* name;
  int cuda;               // As the driver numbers it: 12080 for 12.8.
  const char* arch_list;  // Such as "8.0 9.0+PTX".
};

struct DeviceCode {
  const void* fatbin;
  Wheel installed;
  const Wheel* others;  // Ends with one that has no name.
};

extern const DeviceCode kDeviceCode;

inline int CudaMajor(int version) { return version / 1000; }

}  // namespace pterun::cuda
