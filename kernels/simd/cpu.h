// What the kernels need to know of the machine, beyond its vectors.
#pragma once

#include <cstdint>

namespace pterun::simd {

// One core's L2 cache, which the engines cut their work to fit. It is brought between 256 KiB and
// 2 MiB, since a larger one is shared. The same for the life of the process.
int64_t CoreCacheBytes();

// What fused layers cut their bands to. For an L2 cache under 1 MiB it is more than that, since
// short bands lose more than the trips to the next cache cost.
int64_t FusedCacheBytes();

// Whether two vector additions can start beside two multiply-adds, at AVX-512's width.
bool HasSpareAdders();

// Whether this process may use AMX for int8 and bfloat16. Linux has to be asked first.
bool RequestAmx();

}  // namespace pterun::simd
