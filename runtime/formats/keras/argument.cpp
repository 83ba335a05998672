#include "runtime/formats/keras/argument.h"

#include <algorithm>
#include <limits>

#include "base/errors.h"

namespace fragflow {
namespace {

struct GatheredNumbers {
  std::vector<int> dims{};
  std::vector<double> numbers{};
  DType dtype = DType::boolean;
};

void gather_numbers(const Argument& argument, std::size_t depth, GatheredNumbers& all) {
  const bool is_list = argument.kind == Argument::Kind::list;
  if (is_list && all.numbers.empty() && depth == all.dims.size() && depth < kMaxRank) {
    all.dims.push_back(static_cast<int>(argument.items.size()));
  }
  if (is_list ? depth >= all.dims.size() || all.dims[depth] != std::ssize(argument.items)
              : depth != all.dims.size() || !argument.is_number()) {
    throw invalid_argument("an argument is no array, expected a number or lists of numbers of equal length");
  }
  for (const Argument& item : argument.items) gather_numbers(item, depth + 1, all);
  if (is_list) return;
  all.numbers.push_back(argument.number);
  if (argument.kind == Argument::Kind::real) all.dtype = DType::float32;
  if (argument.kind == Argument::Kind::integer && all.dtype == DType::boolean) all.dtype = DType::int32;
}

}  // namespace

DType keras_dtype(std::string_view name) {
  if (name == "bool") return DType::boolean;
  if (name.starts_with("int") || name.starts_with("uint")) return DType::int32;
  if (name.find("float") != name.npos || name == "half" || name == "double") return DType::float32;
  throw unimplemented("the dtype {:.80} is not supported", name);
}

HostTensor argument_values(const Argument& argument) {
  if (argument.array) return *argument.array;
  GatheredNumbers all;
  gather_numbers(argument, 0, all);
  HostTensor values{.dtype = all.numbers.empty() ? DType::int32 : all.dtype, .shape = all.dims};
  for (const double number : all.numbers) {
    if (values.dtype == DType::float32) {
      values.floats.push_back(static_cast<float>(number));
    } else if (number < std::numeric_limits<int>::min() || number > std::numeric_limits<int>::max()) {
      throw unimplemented("an argument is {}, expected a whole number that fits 32 bits", number);
    } else {
      values.ints.push_back(static_cast<int>(number));
    }
  }
  return values;
}

}  // namespace fragflow
