#pragma once

#include <functional>
#include <vector>

#include "tools/selftest/twin.h"

// The host's side of reductions and normalisations. A group is the values that differ only on some axes, in row-major
// order. The results have no tensor.

namespace fragflow::twin {

using Line = std::vector<Number>;

void for_each_coordinate(const Shape& shape, const std::function<void(const std::vector<int>&)>& visit);

/// What `change` leaves in each group.
Twin map_groups(const Twin& x, const std::vector<int>& axes, const std::function<void(Line&)>& change);
/// One number for each group. The axes stay, with a length of 1.
Twin reduce_groups(const Twin& x, const std::vector<int>& axes, Number (*reduce)(const Line&));

Number sum_of(const Line& line);
Number mean_of(const Line& line);
/// Ties share its gradient.
Number max_of(const Line& line);
Number variance_of(const Line& line);
Number logsumexp_of(const Line& line);
/// To a mean of 0 and a variance of 1, with the default epsilon of batch normalisation.
void standardize(Line& line);

}  // namespace fragflow::twin
