// A thread takes a round of steps on a strip of cells, with as much around it as those can reach,
// and so seldom waits for another. The steps of one draw go over the strip as a wavefront, each a
// chunk behind the one before. A step writes over what it has just read for the last time, so the
// state drifts through one small buffer that stays in the cache.
#include "cpu/automaton_cells.h"
#if HSIFORGE_VECTOR_BYTES == 64
#include "cpu/automaton_planes.h"
#endif

namespace hsiforge::BACKEND {
namespace {

constexpr i32 kVector = kLanes<i32>;
constexpr i32 kLongestRound = 64;  // steps, and the most between two looks at the purity

// Values for each thread below which threads wait for each other more than they work.
constexpr i64 kStripWork = 8192;

// Uninitialised values. Faulting in new pages costs as much as a hundred steps, so up to 8 MB stay
// with the calling thread for its next call.
template <class T>
class Memory {
 public:
  explicit Memory(i64 count)
      : own_(1, count <= kKept ? 0 : count), values_(count <= kKept ? kept() : own_[0]) {}
  T* values() const { return values_; }

 private:
  static constexpr i64 kKept = (8 << 20) / sizeof(T);
  static T* kept() {
    thread_local const Scratch<T> scratch(1, kKept);
    return scratch[0];
  }

  const Scratch<T> own_;
  T* const values_;
};

// How a scene is cut.
struct Strips {
  i32 count, cells;  // of the longest
  i32 steps;         // of a round

  Strips(const Grid& grid, i64 values, int threads) {
    const i64 useful = lesser<i64>(grid.cells / (8 * grid.reach), values / kStripWork);
    const i64 longest = greater(160 * grid.reach, 1 << 16);
    count = clamp<i64>(useful, 1, threads);
    count = round_up(divide_up(grid.cells, longest), count);
    cells = round_up(divide_up(grid.cells, count), kVector);
    // A round's work around its strip stays near a sixteenth of that on it.
    const i32 worthwhile = cells / grid.reach / (count == 1 ? 1 : count == 2 ? 7 : 14);
    steps = clamp(worthwhile - worthwhile % kStepsPerDraw, kStepsPerDraw, kLongestRound);
  }
};

// Evolves scenes in a form of state. `owner` is the calling thread's number, where threads take
// whole scenes.
template <class T, class Form>
class Evolution {
 public:
  Evolution(const AutomatonArgs<T>& args, int threads, bool whole_scenes)
      : args_(args),
        form_(args.materials),
        grid_(args.height, args.width, args.window / 2),
        strips_(grid_, grid_.cells * greater<i64>(4, args.materials), whole_scenes ? 1 : threads),
        scene_threads(whole_scenes || strips_.count == 1 ? lesser<i64>(threads, args.count) : 1),
        strip_threads_(scene_threads > 1 || strips_.count == 1 ? 1 : threads),
        drift_(round_up(grid_.reach - Form::kSlip, kVector) + Form::kSlip),
        rim_(round_up(grid_.reach + 5 * kVector, kVector)),
        span_(2 * rim_ + lesser<i64>(grid_.cells, strips_.cells + 2 * strips_.steps * grid_.reach)),
        state_stride_(stride_for(grid_.cells + 2 * rim_)),
        buffer_stride_(stride_for(span_ + strips_.steps * drift_ + kVector)),
        states_(args.purity > 0 ? 3 : 2),
        memory_(form_.planes * (scene_threads * states_ * state_stride_ +
                                scene_threads * strip_threads_ * buffer_stride_)),
        choices_(scene_threads * strip_threads_, Form::choices_size(grid_, span_)) {}

  void evolve(i64 n, int owner) const {
    const Course<T> course = args_.course_of(n);
    const i64 first = n * grid_.cells * args_.materials;
    for_strips([&](i32 begin, i32 end, int) {
      form_.pack(args_.initial + first, state(owner, 0), begin, end);
    });
    const int last = course.purity > 0 ? search(course, n, owner)
                                       : advance(course, n, owner, 0, -1, 0, course.steps);
    for_strips([&](i32 begin, i32 end, int) {
      form_.unpack(state(owner, last), args_.out + first, begin, end);
    });
  }

 private:
  // Between planes, which keeps each aligned.
  i64 stride_for(i64 cells) const { return round_up(cells * form_.depth, 1024 / sizeof(T)); }

  State<T> state(int owner, int number) const {
    const i64 before = (owner * states_ + number) * form_.planes * state_stride_;
    return {memory_.values() + before + rim_ * form_.depth, state_stride_};
  }

  template <class Body>
  void for_strips(Body body) const {
    parallel_for(strip_threads_, strips_.count, [&](i64 strip, int thread) {
      const i32 begin = strip * strips_.cells, end = lesser(grid_.cells, begin + strips_.cells);
      if (begin < end) body(begin, end, thread);
    });
  }

  // Gives the number of the state that those steps make of state `from`, and leaves `kept` as it
  // is.
  int advance(const Course<T>& course, i64 n, int owner, int from, int kept, i64 taken,
              i64 steps) const {
    for (i64 step = args_.first_step + taken, last = step + steps; step < last;) {
      const i64 stop = lesser(last, step - step % kStepsPerDraw + strips_.steps);
      int to = 0;
      while (to == from || to == kept) ++to;
      for_strips([&](i32 begin, i32 end, int thread) {
        take_round(course, args_.scenes[n], state(owner, from), state(owner, to), step, stop - step,
                   begin, end, owner + thread);
      });
      from = to, step = stop;
    }
    return from;
  }

  // Gives the first state with no value above the course's purity, or else its last. The largest
  // value never rises, so a stride that goes too far is tried again shorter.
  int search(const Course<T>& course, i64 n, int owner) const {
    if (!any_above(state(owner, 0), course.purity)) return 0;
    int from = 0;
    for (i32 taken = 0, stride = kLongestRound; taken < course.steps;) {
      const i32 steps = lesser(stride, course.steps - taken);
      const int to = advance(course, n, owner, from, from, taken, steps);
      if (any_above(state(owner, to), course.purity)) {
        from = to, taken += steps;
      } else if (stride == 1) {
        return to;
      } else {
        stride /= 4;
      }
    }
    return from;
  }

  // Most states that are asked soon show one.
  bool any_above(State<T> state, T limit) const {
    const i64 count = i64{grid_.cells} * form_.depth;
    for (i64 i = 0; i < count; i += kLanes<T>) {
      for (i32 plane = 0; plane < form_.planes; ++plane) {
        const T* values = state.planes + plane * state.stride + i;
        if (any(load_up_to<Simd<T>>(values, count - i) > limit)) return true;
      }
    }
    return false;
  }

  // Cells [begin, end) of `to` become those of `from` after those steps. Work goes by whole
  // vectors, and what it makes of cells beyond those that are needed is never used.
  void take_round(const Course<T>& course, i64 scene, State<T> from, State<T> to, i64 first_step,
                  i32 steps, i32 begin, i32 end, int thread) const {
    // The cells that are needed after that many steps.
    const auto first_after = [&](i32 s) { return greater(0, begin - (steps - s) * grid_.reach); };
    const auto end_after = [&](i32 s) {
      return lesser(grid_.cells, end + (steps - s) * grid_.reach);
    };
    const i32 origin = (first_after(1) & -kVector) - rim_, chunk = grid_.chunk;
    T* buffer = memory_.values() +
                form_.planes * (scene_threads * states_ * state_stride_ + thread * buffer_stride_);
    const auto state_after = [&](i32 s) {
      const i64 start = round_up(steps * drift_, kVector) - s * drift_ - origin;
      return s == 0       ? from
             : s == steps ? to
                          : State<T>{buffer + start * form_.depth, buffer_stride_};
    };
    const typename Form::Stepper stepper(form_, grid_, course, choices_[thread], origin);
    for (i32 done = 0; done < steps;) {
      const i32 word = (first_step + done) % kStepsPerDraw;
      const i32 count = lesser(kStepsPerDraw - word, steps - done);
      const i32 low = first_after(done + 1) & -Grid::kDrawnCells, high = end_after(done + 1);
      for (i32 front = low - low % chunk; front < high + kVector + count * chunk; front += chunk) {
        if (front < high) {
          stepper.draw(args_, scene, first_step + done, greater(low, front),
                       lesser(high, front + chunk));
        }
        for (i32 i = 0; i < count; ++i) {
          const i32 s = done + i + 1, slip = s == steps ? 0 : -s * Form::kSlip & (kVector - 1);
          const i32 start = front - i * chunk - slip, stop = lesser(start + chunk, end_after(s));
          const i32 first = greater(start, ((first_after(s) + slip) & -kVector) - slip);
          if (first < stop) stepper.step(state_after(s - 1), state_after(s), word + i, first, stop);
        }
      }
      done += count;
    }
  }

  const AutomatonArgs<T>& args_;
  const Form form_;
  const Grid grid_;
  const Strips strips_;

 public:
  const int scene_threads;

 private:
  const int strip_threads_;
  const i64 drift_, rim_, span_;  // in cells: of a step, around a state, and of a strip with both
  const i64 state_stride_, buffer_stride_, states_;
  const Memory<T> memory_;
  const Scratch<i32> choices_;
};

template <class Form, class T>
void evolve_as(const AutomatonArgs<T>& args, int threads) {
  // Threads take whole scenes when there are enough to go round, and else strips of one scene.
  const bool whole_scenes = args.count % threads == 0 || args.count > 4 * threads;
  const Evolution<T, Form> evolution(args, threads, whole_scenes);
  const int owners = evolution.scene_threads;
  parallel_for(owners, args.count, [&](i64 n, int owner) { evolution.evolve(n, owner); });
}

}  // namespace

template <class T>
void automaton(const AutomatonArgs<T>& args, const Launch& launch) {
#if HSIFORGE_VECTOR_BYTES == 64
  if constexpr (sizeof(T) == sizeof(float)) {
    const bool fits = args.window == 3 && args.materials <= Planes::kMostMaterials;
    if (fits) return evolve_as<Planes>(args, launch.threads);
  }
#endif
  evolve_as<Cells<T>>(args, launch.threads);
}

INSTANTIATE(automaton, AutomatonArgs);

}  // namespace hsiforge::BACKEND
