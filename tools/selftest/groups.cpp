#include "tools/selftest/groups.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fragflow/normalization.h"

namespace fragflow::twin {
namespace {

Shape with_unit_axes(Shape shape, const std::vector<int>& axes) {
  for (const int axis : axes) shape[axis] = 1;
  return shape;
}

/// Visits each group, with the places of its values in `x`.
void for_each_group(const Twin& x, const std::vector<int>& axes,
                    const std::function<void(Line&, const std::vector<std::size_t>& places)>& visit) {
  const Shape kept = with_unit_axes(x.shape, axes);
  std::vector<std::vector<std::size_t>> groups(kept.elements());
  std::size_t next = 0;
  for_each_coordinate(x.shape, [&](const std::vector<int>& at) {
    std::size_t group = 0;
    for (int axis = 0; axis < kept.rank(); ++axis) group = group * kept[axis] + at[axis] % kept[axis];
    groups[group].push_back(next++);
  });
  for (const std::vector<std::size_t>& places : groups) {
    Line line;
    for (const std::size_t place : places) line.push_back(x.values[place]);
    visit(line, places);
  }
}

}  // namespace

void for_each_coordinate(const Shape& shape, const std::function<void(const std::vector<int>&)>& visit) {
  std::vector<int> at(shape.rank());
  for (std::int64_t left = shape.elements(); left > 0; --left) {
    visit(at);
    for (int axis = shape.rank() - 1; axis >= 0 && ++at[axis] == shape[axis]; --axis) at[axis] = 0;
  }
}

Twin map_groups(const Twin& x, const std::vector<int>& axes, const std::function<void(Line&)>& change) {
  Twin result{{}, x.shape, x.values};
  for_each_group(x, axes, [&](Line& line, const std::vector<std::size_t>& places) {
    change(line);
    for (std::size_t i = 0; i < places.size(); ++i) result.values[places[i]] = line[i];
  });
  return result;
}

Twin reduce_groups(const Twin& x, const std::vector<int>& axes, Number (*reduce)(const Line&)) {
  Twin result{{}, with_unit_axes(x.shape, axes), {}};
  for_each_group(x, axes, [&](const Line& line, const auto& /*places*/) { result.values.push_back(reduce(line)); });
  return result;
}

Number sum_of(const Line& line) { return std::accumulate(line.begin(), line.end(), Number{}); }

Number mean_of(const Line& line) { return sum_of(line) / static_cast<double>(line.size()); }

Number max_of(const Line& line) {
  const Number greatest = *std::max_element(line.begin(), line.end());
  Line ties = line;
  std::erase_if(ties, [&](const Number& a) { return a < greatest; });
  return mean_of(ties);
}

Number variance_of(const Line& line) {
  const Number center = mean_of(line);
  Line squares;
  for (const Number& a : line) squares.push_back((a - center) * (a - center));
  return mean_of(squares);
}

Number logsumexp_of(const Line& line) {
  const double top = max_of(line).value;
  Number total;
  for (const Number& a : line) total += exp_of(a - top);
  return derived(top + std::log(total.value), total, 1 / total.value);
}

void standardize(Line& line) {
  const Number center = mean_of(line);
  const Number scale = power_of(variance_of(line) + BatchNormOptions{}.epsilon, -0.5);
  for (Number& a : line) a = (a - center) * scale;
}

}  // namespace fragflow::twin
