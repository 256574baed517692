// A block transforms a few neighbouring rows, and in a second launch a few columns.
#include "cuda/draw.h"
#include "math/filtered_noise.h"

namespace hsiforge::BACKEND {
namespace {

using C = Complex<float>;
constexpr int kShared = 3000;  // values in each of two buffers; ops/filtered_noise.py has it too
constexpr int kUsualLines = 16;

DEVICE C* transform(C* values, C* spare, int lines, int length) {
  __syncthreads();
  return fourier(length, values, spare, [=](const auto stage, const C* from, C* to) {
    for (int item = threadIdx.x; item < lines * stage.butterflies(); item += kThreads) {
      const int line = item / stage.butterflies(), at = item - line * stage.butterflies();
      const int group = at / stage.span, joined = stage.joined();
      // Angles within half a turn of 0 round less.
      const auto turn = [=](int i) {
        return sincos_pi(2.0f * (2 * i > joined ? i - joined : i) / joined);
      };
      stage.butterfly(from + line * length, to + line * length, group, at - group * stage.span,
                      turn);
    }
    __syncthreads();
  });
}

DEVICE void along_rows(const Torus& torus, int top, int lines, C* values, C* spare) {
  const int rows = torus.args.rows, columns = torus.args.columns, width = torus.args.width;
  for_draws<kNormal>(torus.stream, torus.first_draw(top), 2 * lines * columns,
                     [=](int i, float white) { reinterpret_cast<float*>(values)[i] = white; });
  __syncthreads();
  for (int i = threadIdx.x; i < lines * columns; i += kThreads) {
    const int y = mirrored(top + i / columns, rows), x = mirrored(i % columns, columns);
    values[i] = (torus.args.laws ? torus.power_law<float>(y, x) : torus.tabled(y, x)) * values[i];
  }
  values = transform(values, spare, lines, columns) + torus.args.left;
  for (int i = threadIdx.x; i < lines * width; i += kThreads) {
    const C value = values[i / width * columns + i % width];
    torus.re[i64{top} * width + i] = value.re, torus.im[i64{top} * width + i] = value.im;
  }
}

DEVICE void along_columns(const Torus& torus, int left, int lines, C* values, C* spare) {
  const int rows = torus.args.rows;
  const auto place = [&](int i) { return i / lines * torus.args.width + left + i % lines; };
  for (int i = threadIdx.x; i < lines * rows; i += kThreads) {
    values[i % lines * rows + i / lines] = {torus.re[place(i)], torus.im[place(i)]};
  }
  values = transform(values, spare, lines, rows);
  for (int i = threadIdx.x; i < lines * rows; i += kThreads) {
    const C value = values[i % lines * rows + i / lines];
    torus.re[place(i)] = value.re, torus.im[place(i)] = value.im;
  }
}

template <bool Rows>
KERNEL filtered_noise_kernel(const __grid_constant__ FilteredNoiseArgs args, int lines, int parts) {
  __shared__ C shared[2 * kShared];
  const int room = args.spare ? greater(args.rows, args.columns) : kShared;
  C* values = args.spare ? reinterpret_cast<C*>(args.spare) + i64{2} * room * blockIdx.x : shared;
  for (i64 item = blockIdx.x; item < args.count * args.pairs * parts; item += gridDim.x) {
    const Torus torus(args, item / parts);
    const int first = item % parts * lines;
    if constexpr (Rows) {
      along_rows(torus, first, lesser<int>(lines, args.rows - first), values, values + room);
    } else {
      along_columns(torus, first, lesser<int>(lines, args.width - first), values, values + room);
    }
    __syncthreads();
  }
}

template <bool Rows>
void launch_lines(FilteredNoiseArgs args, const Launch& launch) {
  const int length = Rows ? args.columns : args.rows;
  if (length <= kShared) args.spare = nullptr;
  // Few enough to make many blocks, but enough to give each thread a butterfly.
  const int lines = clamp(kShared / length, 1, greater(kUsualLines, 4 * kThreads / length));
  const int parts = divide_up(Rows ? args.rows : args.width, lines);
  const i64 items = args.count * args.pairs * parts;
  launch_blocks(launch, args.spare ? lesser(items, args.spares) : items,
                filtered_noise_kernel<Rows>, args, lines, parts);
}

}  // namespace

void filtered_noise(const FilteredNoiseArgs& args, const Launch& launch) {
  launch_lines<true>(args, launch);
  launch_lines<false>(args, launch);
}

}  // namespace hsiforge::BACKEND
