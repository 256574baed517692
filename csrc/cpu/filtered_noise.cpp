// Each lane has a row of its own, and then a column.
#include "math/filtered_noise.h"

#include "cpu/draw.h"
#include "cpu/parallel.h"
#include "cpu/transpose.h"

namespace hsiforge::BACKEND {
namespace {

using V = Simd<float>;
using C = Complex<V>;
constexpr int kLines = kLanes<float>;

class Transform {
 public:
  explicit Transform(int length) : length_(length), turns_(1, length) {
    for_vectors<double>(length, [&](i64 first, i64 count) {
      const auto turns = sincos_pi((lane_numbers<Simd<double>>() + double(first)) * (2.0 / length));
      for (int i = 0; i < count; ++i)
        turns_[0][first + i] = {float(turns.sin[i]), float(turns.cos[i])};
    });
  }

  C* operator()(C* values, C* spare) const {
    const SineCosine<float>* turns = turns_[0];
    return fourier(length_, values, spare, [=](const auto stage, const C* from, C* to) {
      const int groups = stage.length / stage.joined();
      for (int group = 0; group < groups; ++group) {
        for (int k = 0; k < stage.span; ++k) {
          stage.butterfly(from, to, group, k, [=](int i) { return turns[i * groups]; });
        }
      }
    });
  }

 private:
  int length_;
  Scratch<SineCosine<float>> turns_;
};

void filter(const Torus& torus, i64 top, C* line) {
  const int rows = torus.args.rows, columns = torus.args.columns;
  Simd<i32> y;
  for (int i = 0; i < kLines; ++i) y[i] = mirrored(lesser<int>(top + i, rows - 1), rows);
  for (int x = 0; x <= columns / 2; ++x) {
    V amplitude{};
    if (torus.args.laws) {
      amplitude = torus.power_law(convert<float>(y), x);
    } else {
      UNROLL for (int i = 0; i < kLines; ++i) amplitude[i] = torus.tabled(y[i], x);
    }
    line[x].re *= amplitude, line[x].im *= amplitude;
    if (x && 2 * x < columns) line[columns - x].re *= amplitude, line[columns - x].im *= amplitude;
  }
}

void along_rows(const Torus& torus, i64 top, const Transform& transform, C* line, C* spare) {
  const i64 columns = torus.args.columns, width = torus.args.width;
  const i64 rows = lesser<i64>(kLines, torus.args.rows - top);
  const float* white = draw_into(reinterpret_cast<float*>(spare), torus.stream, kNormal,
                                 torus.first_draw(top), 2 * rows * columns);
  V square[kLines];
  for (i64 x = 0; x < columns; x += kLines / 2) {
    UNROLL for (int i = 0; i < kLines; ++i) {
      square[i] =
          load_up_to<V>(white + 2 * (lesser<i64>(i, rows - 1) * columns + x), 2 * (columns - x));
    }
    transpose(square);
    UNROLL for (int i = 0; i < kLines / 2; ++i) line[x + i] = {square[2 * i], square[2 * i + 1]};
  }
  filter(torus, top, line);
  line = transform(line, spare) + torus.args.left;
  for (i64 x = 0; x < width; x += kLines) {
    for (int part = 0; part < 2; ++part) {
      UNROLL for (int i = 0; i < kLines; ++i) {
        const C& value = line[lesser(x + i, width - 1)];
        square[i] = part ? value.im : value.re;
      }
      transpose(square);
      float* to = (part ? torus.im : torus.re) + top * width + x;
      for (int i = 0; i < rows; ++i) store_up_to(to + i * width, square[i], width - x);
    }
  }
}

void along_columns(const Torus& torus, i64 x, const Transform& transform, C* line, C* spare) {
  const i64 rows = torus.args.rows, width = torus.args.width;
  float *re = torus.re + x, *im = torus.im + x;
  for (i64 y = 0; y < rows; ++y) {
    line[y] = {load_up_to<V>(re + y * width, width - x), load_up_to<V>(im + y * width, width - x)};
  }
  line = transform(line, spare);
  for (i64 y = 0; y < rows; ++y) {
    store_up_to(re + y * width, line[y].re, width - x);
    store_up_to(im + y * width, line[y].im, width - x);
  }
}

}  // namespace

void filtered_noise(const FilteredNoiseArgs& args, const Launch& launch) {
  const Transform across(args.columns), down(args.rows);
  const i64 longest = greater(args.rows, args.columns) + kLines + kDrawSpare / kLines;
  const Scratch<C> lines(launch.threads, longest), spares(launch.threads, longest);
  const i64 strips = divide_up(args.rows, kLines), blocks = divide_up(args.width, kLines);
  const auto rows = [&](i64 item, int thread) {
    along_rows({args, item / strips}, item % strips * kLines, across, lines[thread],
               spares[thread]);
  };
  const auto columns = [&](i64 item, int thread) {
    along_columns({args, item / blocks}, item % blocks * kLines, down, lines[thread],
                  spares[thread]);
  };
  const i64 maps = args.count * args.pairs;
  const int threads = maps * args.rows * args.columns < kGrain / 4 ? 1 : launch.threads;
  if (maps < 4 * threads) {
    parallel_for(threads, maps * strips, rows);
    return parallel_for(threads, maps * blocks, columns);
  }
  parallel_for(threads, maps, [&](i64 map, int thread) {  // which then stays in the cache
    for (i64 strip = 0; strip < strips; ++strip) rows(map * strips + strip, thread);
    for (i64 block = 0; block < blocks; ++block) columns(map * blocks + block, thread);
  });
}

}  // namespace hsiforge::BACKEND
