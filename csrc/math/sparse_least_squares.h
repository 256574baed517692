// least_squares.h for thousands of spectra, of which a pixel uses few: Lawson and Hanson's active
// set method from an empty set, minimising a'Ga / 2 - q'a over a >= 0.
//
// The members' Gram matrix has the inverse JJ'. A spectrum that enters adds a column to J, and one
// that leaves takes a reflection, so no step is a triangular solve and each runs across lanes.
//
// A Team is the lanes that share a pixel, a vector's or a warp's. Every lane computes each plain
// number. `each` shares a loop among them, and waits before and after.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

constexpr int kSparsePadding = 32;

struct SparseLeastSquaresArgs {
  const double* products;  // q [pixels, padded]
  const double* gram;      // G [spectra, padded], with no entry much above 1
  double* out;             // [pixels, spectra]
  double* work;            // [workers, work_size()]
  i64 pixels, spectra, room, workers, sum_to_one;  // room for members; a multiple of the padding
  ARGUMENTS(products, gram, out, work, pixels, spectra, room, workers, sum_to_one)

  HD i64 padded() const { return round_up(spectra, kSparsePadding); }
  HD i64 work_size() const { return 2 * padded() + (6 + room) * room; }
};

void sparse_least_squares(const SparseLeastSquaresArgs& args, const Launch& launch);

template <class Team>
class ActiveSet {
 public:
  HD ActiveSet(const SparseLeastSquaresArgs& args, Team team, i64 worker)
      : args_(args), team_(team), padded_(args.padded()), room_(args.room) {
    gradient_ = args.work + worker * args.work_size(), barred_ = gradient_ + padded_;
    members_ = barred_ + padded_, shares_ = members_ + room_, slopes_ = shares_ + room_;
    move_ = slopes_ + room_, first_ = move_ + room_, second_ = first_ + room_;
    factor_ = second_ + room_;
  }

  // Gives NaN where q is not finite, or in the unseen case that the steps run out.
  HD void solve(i64 pixel) {
    const double* q = args_.products + pixel * padded_;
    Real sizes{}, largest{};
    for (i64 j = 0; j < padded_; j += kWidth) {
      const Real size = below(args_.spectra, j, fabs(team_.load(q + j)));
      sizes += size, largest = greater(size, largest);
    }
    team_.each(padded_, [&](i64 j) { barred_[j] = j < args_.spectra ? 0 : -INFINITY; });
    const double tolerance = kTolerance * (team_.most(largest) + args_.sum_to_one);
    const bool finite = team_.sum(sizes) < INFINITY;
    bool done = false;
    count_ = 0, multiplier_ = 0;
    for (i64 step = 0; finite && !done && step < 50 * room_; ++step) {
      const i64 best =
          steepest(q, args_.sum_to_one && !count_ ? -INFINITY : tolerance - multiplier_);
      done = best < 0 || count_ == room_;
      if (!done) enter(best), descend(best);
    }
    double* out = args_.out + pixel * args_.spectra;
    team_.each(args_.spectra, [&](i64 j) { out[j] = done ? 0 : NAN; });
    team_.each(done ? count_ : 0, [&](i64 i) { out[member(i)] = shares_[i]; });
  }

 private:
  using Real = typename Team::Real;
  static constexpr int kWidth = Team::kWidth, kTogether = kSparsePadding / kWidth < 4 ? 1 : 4;
  static constexpr double kTolerance = 1e-13;
  // On G's diagonal, in J alone. A spectrum that the members already span then gives a step so long
  // that one of them leaves.
  static constexpr double kRidge = 1e-13;

  HD i64 member(i64 i) const { return static_cast<i64>(members_[i]); }
  HD double* row(i64 i) const { return factor_ + i * room_; }

  // The lanes of `value`, which begin at `first`, with 0 from `end` on.
  HD Real below(i64 end, i64 first, Real value) const {
    return team_.numbers() < static_cast<double>(end - first) ? value : Real{};
  }

  HD double dot(const double* a, const double* b) const {
    Real sum{};
    for (i64 i = 0; i < count_; i += kWidth) {
      sum += below(count_, i, team_.load(a + i) * team_.load(b + i));
    }
    return team_.sum(sum);
  }

  // out = J' weights
  template <class Weights>
  HD void combine_rows(Weights weights, double* out) const {
    for (i64 column = 0; column < count_; column += kWidth) {
      Real sum{};
      for (i64 i = 0; i < count_; ++i) sum += weights(i) * team_.load(row(i) + column);
      team_.store(out + column, below(count_, column, sum));
    }
    team_.wait();
  }

  // move = J values
  HD void multiply_rows(const double* values) const {
    for (i64 i = 0; i < count_; ++i) team_.set(move_ + i, dot(row(i), values));
    team_.wait();
  }

  // Makes the gradient afresh. Gives the spectrum outside where it is largest, or -1 if it is
  // nowhere above `least`.
  HD i64 steepest(const double* q, double least) const {
    Real best = splat<Real>(-INFINITY), place{};
    for (i64 j = 0; j < padded_; j += kTogether * kWidth) {
      Real gains[kTogether];
      UNROLL for (int v = 0; v < kTogether; ++v) gains[v] = team_.load(q + j + v * kWidth);
      for (i64 i = 0; i < count_; ++i) {
        const double* products = args_.gram + member(i) * padded_ + j;
        UNROLL for (int v = 0; v < kTogether; ++v) {
          gains[v] -= shares_[i] * team_.load(products + v * kWidth);
        }
      }
      UNROLL for (int v = 0; v < kTogether; ++v) {
        team_.store(gradient_ + j + v * kWidth, gains[v]);
        const Real gain = gains[v] + team_.load(barred_ + j + v * kWidth);
        place = gain > best ? team_.numbers() + static_cast<double>(j + v * kWidth) : place;
        best = greater(gain, best);
      }
    }
    const double most = team_.most(best);
    const double first = -team_.most(best == most ? -place : splat<Real>(-INFINITY));
    return most > least ? static_cast<i64>(first) : -1;
  }

  HD void enter(i64 spectrum) {
    const double* products = args_.gram + spectrum * padded_;
    combine_rows([&](i64 i) { return products[member(i)]; }, first_);
    const double height = products[spectrum] + kRidge - dot(first_, first_);
    const double gain = 1 / sqrt(height > kRidge ? height : kRidge);
    multiply_rows(first_);
    const i64 last = count_++;
    team_.each(count_, [&](i64 i) {
      if (i == last) members_[i] = spectrum, shares_[i] = 0, barred_[spectrum] = -INFINITY;
      row(last)[i] = 0;
      row(i)[last] = i == last ? gain : -gain * move_[i];
      slopes_[i] = gradient_[member(i)];
    });
  }

  // Goes to the minimum over the members, and drops each that reaches 0 on the way.
  HD void descend(i64 newest) {
    for (bool moved = false; count_;) {
      combine_rows([&](i64 i) { return slopes_[i]; }, first_);
      if (args_.sum_to_one) {
        combine_rows([](i64) { return 1.0; }, second_);
        double missing = 1 - dot(first_, second_);
        for (i64 i = 0; i < count_; ++i) missing -= shares_[i];
        multiplier_ = missing / dot(second_, second_);
        team_.each(count_, [&](i64 i) { first_[i] += multiplier_ * second_[i]; });
      }
      multiply_rows(first_);
      double reach = 1;
      i64 blocker = -1;
      for (i64 i = 0; i < count_; ++i) {
        if (shares_[i] + reach * move_[i] < 0) reach = -shares_[i] / move_[i], blocker = i;
      }
      team_.each(count_, [&](i64 i) {
        shares_[i] = greater(shares_[i] + reach * move_[i], 0.0);
        slopes_[i] -= reach * (slopes_[i] + multiplier_);
      });
      if (blocker < 0) return;
      // One that is thrown out as soon as it came in was let in by rounding, and stays out.
      moved |= reach > 0;
      leave(blocker, !moved && member(blocker) == newest ? -INFINITY : 0);
    }
  }

  // Reflects J's columns so that the member has a part in the last alone, and drops both.
  HD void leave(i64 place, double bar) {
    const i64 last = count_ - 1;
    const double length = sqrt(dot(row(place), row(place))), end = row(place)[last];
    team_.each(count_, [&](i64 i) {
      first_[i] = row(place)[i] + (i < last ? 0 : end < 0 ? -length : length);
    });
    multiply_rows(first_);
    const double gain = 1 / (length * (length + fabs(end)));
    for (i64 i = 0; i < count_; ++i) {
      if (i == place) continue;
      for (i64 column = 0; column < last; column += kWidth) {
        const Real change = gain * move_[i] * below(last, column, team_.load(first_ + column));
        team_.store(row(i < last ? i : place) + column, team_.load(row(i) + column) - change);
      }
    }
    team_.each(1, [&](i64) {
      barred_[member(place)] = bar;
      members_[place] = members_[last], shares_[place] = shares_[last];
      slopes_[place] = slopes_[last];
    });
    count_ = last;
  }

  const SparseLeastSquaresArgs& args_;
  const Team team_;
  const i64 padded_, room_;
  double *gradient_, *barred_;                             // for each spectrum
  double *members_, *shares_, *slopes_, *move_, *factor_;  // for each member
  double *first_, *second_;                                // for each column of J
  i64 count_ = 0;
  double multiplier_ = 0;  // of the sum
};

}  // namespace hsiforge::BACKEND
