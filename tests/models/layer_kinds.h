#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "fragflow/layers.h"
#include "tests/support/moved.h"

// A table of what each kind of layer computes. It uses the public API alone, and its answers come from the host.

namespace fragflow::test::layer_kinds {

/// The arguments of a `Layer`, which does not tell them.
struct Spec {
  std::string kind;
  LayerSettings settings{};
  std::vector<Spec> inner{};
};

using Arrays = std::vector<Array>;
/// By their names after that of the layer.
using WeightValues = std::map<std::string, Array>;

/// A layer with all its inputs, outputs and weights.
struct Row {
  /// The same, and once more with these axes of the first input and of the first output declared as unknown.
  Row open(const std::vector<int>& input_axes, const std::vector<int>& output_axes) const;
  /// The same with the last axis of the first input and of the first output moved to `axis`.
  Row channels_first(int axis = 1) const;
  /// A `Masking` comes before the first input, or before each.
  Row masked(bool all_inputs = false) const;
  /// The masked row, followed by a mean over time, which shows that its output's mask keeps just these steps.
  Row keeping(const std::vector<int>& steps, bool all_inputs = false) const;
  Row in_training() const;
  Row with_int_inputs() const;

  Spec layer;
  Arrays inputs;
  Arrays outputs;
  WeightValues weights{};

  std::vector<int> open_input{};
  std::vector<int> open_output{};
  int masked_inputs = 0;
  bool is_averaged = false;
  bool training = false;
  DType dtype = DType::float32;
};
using Rows = std::vector<Row>;

/// Checks each row's weights, declared shapes and values, as it is built and after it is saved and loaded.
void check_rows(const Rows& rows);

Rows attention_rows();
Rows augmentation_rows();
Rows core_rows();
Rows merging_rows();
Rows shaping_rows();
Rows window_rows();
Rows recurrent_rows();

Array array_of(const Shape& shape, const std::vector<double>& values);
/// 1, 2, 3 and so on.
Array counting(const Shape& shape);
/// Values between -1 and 1, with no pattern along an axis.
Array scattered(const Shape& shape, int seed = 0);
Array mapped(Array x, const std::function<double(double)>& function);
/// An array whose element `at` is that of `x` at the place that `change` turns `at` into, or 0 outside of `x`.
Array picked(const Array& x, const Shape& shape, const std::function<void(Index&)>& change);
Tensor uploaded(const Array& x, DType dtype = DType::float32);

/// How a kernel or a pool slides along every spatial axis.
struct Slide {
  int stride = 1;
  int dilation = 1;
  std::string padding = "valid";
  int groups = 1;
};

/// With channels last. With no spatial axes it is a product of matrices. `bias` may have one value.
Array convolved(const Array& x, const Array& kernel, const Array& bias = Array{Shape{1}}, const Slide& slide = {});

}  // namespace fragflow::test::layer_kinds
