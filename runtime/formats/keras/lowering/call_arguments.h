#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "runtime/formats/keras/argument.h"

namespace fragflow {

/// A tensor between layers. It is a symbol, whose lengths may be unknown.
struct Flow {
  Tensor values;
  /// Which steps count, if not all do: bools in the shape of the values less their last axis.
  Tensor mask{};
  /// For a vector that was made from lengths, its scalars. Those that are known are on the host.
  Tensors elements{};
};

/// The inputs or results of a layer.
class Flows : public std::vector<Flow> {
 public:
  using vector::vector;
  Flows(Flow flow) : vector{std::move(flow)} {}
  Flows(Tensor values) : Flows{Flow{std::move(values)}} {}
};

/// What a call gives a layer, by position or by keyword. It notes what is read. Tensors keep their dtypes.
class CallArguments {
 public:
  /// For an argument that has no position.
  static constexpr int kByKeyword = -1;

  /// With no arguments, each input is one by position.
  CallArguments(Backend backend, std::vector<Argument> arguments, Flows inputs);

  /// Null if it is absent. It may be None.
  const Argument* find(std::string_view keyword, int position = kByKeyword) const;
  /// The tensors, arrays and numbers in an argument, through any lists.
  Flows tensors_in(const Argument& argument) const;
  /// Those of all arguments by position, which then count as read.
  Flows positional() const;

  /// Empty if it is absent or None.
  Flows tensors(std::string_view keyword, int position = kByKeyword) const;
  /// One tensor or array. Its values are undefined if it is absent or None.
  Flow tensor(std::string_view keyword, int position = kByKeyword) const;
  /// False if it is absent or None.
  bool flag(std::string_view keyword, int position = kByKeyword) const;

  /// Throws for an argument that was not read, unless it is None or False.
  void expect_all_read() const;

 private:
  Backend backend_;
  std::vector<Argument> arguments_;
  Flows inputs_;
  mutable std::vector<bool> is_read_;
};

}  // namespace fragflow
