// Plain draws, for a kernel that uses them at once.
#pragma once

#include "math/draw.h"

namespace hsiforge::BACKEND {

constexpr i64 kDrawSpare = 2 * kDrawRun;

// Makes `count` uniform or normal values from the `first` on, in a buffer that has room for
// kDrawSpare more, and gives where they begin.
float* draw_into(float* buffer, const Stream& stream, Distribution kind, i64 first, i64 count);

}  // namespace hsiforge::BACKEND
