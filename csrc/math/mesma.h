// MESMA's search: for each number of classes, the model of one spectrum from each that fits a
// pixel best with fractions that sum to 1 and are not negative.
//
// Models grow depth first, a spectrum at a time. How that spectrum lies beside the model's others
// is the same for every pixel, so a pixel pays only a few multiplications for each model.
#pragma once

#include "math/real.h"

namespace hsiforge::BACKEND {

constexpr int kMostMembers = 7;  // shade included
constexpr double kFlat = 1e-12;  // a spectrum this near the others' plane, squared, adds nothing

struct MesmaArgs {
  const double* products;  // [spectra, pixels]
  const double* gram;      // [spectra, spectra], with no entry much above 1
  const i64* next_class;   // [spectra], in order of class: where the class after its own begins
  // [levels, fields, pixels]: the squared error less the pixel's square, which is infinite if no
  // model fits; then `slots` members, and their fractions. An empty slot has fraction 0.
  double* out;
  i64 pixels, spectra, levels, shade;  // with shade, spectrum 0 is that, and counts as no class
  double most_shade;
  ARGUMENTS(products, gram, next_class, out, pixels, spectra, levels, shade, most_shade)

  HD i64 slots() const { return levels + shade; }
  HD i64 fields() const { return 1 + 2 * slots(); }
};

void mesma(const MesmaArgs& args, const Launch& launch);

// The search for `Tile` Reals of pixels. Its arrays are as the arguments', `stride` Reals to a row.
template <class Real, int Tile>
struct ModelSearch {
  const MesmaArgs& args;
  const Real* products;
  Real* out;
  i64 stride;

  template <int Size>
  struct Model {
    i64 members[Size];
    double inverse[Size + 1][Size + 1];  // of the members' Gram matrix, bordered by ones in front
    Real fractions[Size][Tile], error[Tile];
  };

  HD void run() const {
    for (i64 row = 0; row < args.levels * args.fields(); ++row) {
      const Real blank = splat<Real>(row % args.fields() ? 0 : INFINITY);
      for (int t = 0; t < Tile; ++t) out[row * stride + t] = blank;
    }
    for (i64 j = 0; j < args.spectra; ++j) {
      const double square = args.gram[j * args.spectra + j];
      Model<1> model{{j}, {{-square, 1}, {1, 0}}, {}, {}};
      for (int t = 0; t < Tile; ++t) {
        model.fractions[0][t] = splat<Real>(1);
        model.error[t] = square - 2 * products[j * stride + t];
      }
      const bool shade = j < args.shade;
      if (!shade) record(model, 0, INFINITY);
      if (shade || args.levels > 1) extend(model, !shade, shade ? args.most_shade : INFINITY);
    }
  }

  // Tries each spectrum of a later class, which gives models of that level.
  template <int Size>
  HD void extend(const Model<Size>& model, i64 level, double most_first) const {
    const i64 last = model.members[Size - 1];
    for (i64 j = greater(args.next_class[last], last + 1); j < args.spectra; ++j) {
      // The nearest point to it in the model's plane has the weights from 1 on.
      double column[Size + 1] = {1}, weights[Size + 1], height = args.gram[j * args.spectra + j];
      UNROLL for (int i = 0; i < Size; ++i) {
        column[i + 1] = args.gram[model.members[i] * args.spectra + j];
      }
      UNROLL for (int i = 0; i <= Size; ++i) {
        weights[i] = model.inverse[i][0];
        UNROLL for (int k = 1; k <= Size; ++k) weights[i] += model.inverse[i][k] * column[k];
        height -= weights[i] * column[i];
      }
      if (!(height > kFlat)) continue;
      const double reciprocal = 1 / height;

      Model<Size + 1> larger;
      UNROLL for (int i = 0; i < Size; ++i) larger.members[i] = model.members[i];
      larger.members[Size] = j;
      UNROLL for (int t = 0; t < Tile; ++t) {
        Real along = products[j * stride + t] - weights[0];
        UNROLL for (int i = 0; i < Size; ++i) {
          along -= weights[i + 1] * products[model.members[i] * stride + t];
        }
        const Real fraction = larger.fractions[Size][t] = along * reciprocal;
        larger.error[t] = model.error[t] - along * fraction;
        UNROLL for (int i = 0; i < Size; ++i) {
          larger.fractions[i][t] = model.fractions[i][t] - weights[i + 1] * fraction;
        }
      }
      record(larger, level, most_first);

      if constexpr (Size + 1 < kMostMembers) {
        if (level + 1 >= args.levels) continue;
        UNROLL for (int i = 0; i <= Size; ++i) {
          const double part = weights[i] * reciprocal;
          UNROLL for (int k = 0; k <= Size; ++k) {
            larger.inverse[i][k] = model.inverse[i][k] + part * weights[k];
          }
          larger.inverse[i][Size + 1] = larger.inverse[Size + 1][i] = -part;
        }
        larger.inverse[Size + 1][Size + 1] = reciprocal;
        extend(larger, level + 1, most_first);
      }
    }
  }

  template <int Size>
  HD void record(const Model<Size>& model, i64 level, double most_first) const {
    Real* best = out + level * args.fields() * stride;
    // Positive only for a model that is allowed and better.
    Real merit[Tile], most{};
    UNROLL for (int t = 0; t < Tile; ++t) {
      merit[t] = most_first - model.fractions[0][t];
      UNROLL for (int i = 0; i < Size; ++i) merit[t] = lesser(merit[t], model.fractions[i][t]);
      merit[t] = lesser(merit[t], best[t] - model.error[t]);
      most = greater(merit[t], most);
    }
    if (!any(most > 0)) return;
    UNROLL for (int t = 0; t < Tile; ++t) {
      const auto keep = [&](i64 field, Real value) {
        best[field * stride + t] = merit[t] > 0 ? value : best[field * stride + t];
      };
      keep(0, model.error[t]);
      UNROLL for (int i = 0; i < Size; ++i) {
        keep(1 + i, splat<Real>(model.members[i]));
        keep(1 + args.slots() + i, model.fractions[i][t]);
      }
      if (Size < args.slots()) keep(1 + args.slots() + Size, Real{});  // where shade's model ended
    }
  }
};

}  // namespace hsiforge::BACKEND
