// Mixing within another kernel's loop.
#pragma once

#include "math/mix.h"

namespace hsiforge::BACKEND {

// Writes pixels [begin, end) of args.out, on the calling thread.
template <class T>
void mix_pixels(const MixArgs<T>& args, i64 begin, i64 end);

template <class T, class Input>
void mix_transposed_pixels(const MixArgs<T, Input>& args, i64 begin, i64 end);

}  // namespace hsiforge::BACKEND
