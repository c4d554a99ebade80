// The limits of c_api.h, which a process can adjust.
#pragma once

#include <cstdint>
#include <string_view>

#include "pterun/c_api.h"

namespace pterun {

// Both throw for an unknown limit.
int64_t GetLimit(pterun_limit limit);
void SetLimit(pterun_limit limit, int64_t value);

// Throws if `amount` is past the limit. `what` is the subject of the message: "its buffers need".
void CheckLimit(pterun_limit limit, int64_t amount, std::string_view what);

}  // namespace pterun
