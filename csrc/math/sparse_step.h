// What follows the misfit's proximal step in an iteration of SUnSAL-TV: Chambolle and Pock's step
// on the dual variables of the sign and the sum, and on the flows of total variation.
#pragma once

#include "math/edges.h"

namespace hsiforge::BACKEND {

// Maps are [maps, rows, columns], and all are changed in place.
struct SparseStepArgs {
  float* fitted;    // the proximal step's answer; becomes the point that the next one is near
  float* estimate;  // which follows those answers
  float* prices;    // the dual variables
  float* shares;    // written alone: the abundances that they give, with exact zeros
  Edges<float> edges;
  double price_step, most_price;
  ARGUMENTS(fitted, estimate, prices, shares, edges, price_step, most_price)
};

void sparse_step(const SparseStepArgs& args, const Launch& launch);

// After the flows have been updated.
template <class Place>
HD void update_prices(const SparseStepArgs& args, Place at, i64 map) {
  using Real = decltype(at.load(args.shares));
  const i64 start = map * args.edges.size();
  const Real fitted = at.load(args.fitted + start), old = at.load(args.estimate + start);
  const Real old_price = at.load(args.prices + start), step = splat<Real>(args.price_step);
  const Real wanted = old_price + step * (2 * fitted - old);
  const Real allowed = lesser(wanted, splat<Real>(args.most_price));
  const Real price = args.edges.relaxed(old_price, allowed);
  const Real estimate = args.edges.relaxed(old, fitted);
  at.store(args.shares + start, (wanted - allowed) / step);
  at.store(args.prices + start, price);
  at.store(args.estimate + start, estimate);
  at.store(args.fitted + start, estimate - price + args.edges.pull(at, map));
}

}  // namespace hsiforge::BACKEND
