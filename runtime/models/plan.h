#pragma once

#include <any>
#include <optional>
#include <string>
#include <vector>

#include "runtime/models/ops/op_table.h"

namespace fragflow {

/// An op that is ready to run. Its inputs and outputs are slots, each of which one step or argument fills.
struct Step {
  /// Goes in front of its errors, unless empty.
  std::string label{};
  std::string_view op{};
  std::vector<int> inputs{};
  /// Like inputs, these make the step dead if they are, but it does not read them.
  std::vector<int> guards{};
  std::vector<int> outputs{};
  Op run{};
  GraphOp::Source source = GraphOp::Source::inputs;
  /// For an elementwise step, its row of the elementwise table and that kernel's attrs.
  std::string_view kernel{};
  std::any kernel_attrs{};
  std::optional<Product> product{};
};

/// Steps in an order in which they can run.
struct StepList {
  std::vector<int> arguments{};
  std::vector<Step> steps{};
  std::vector<int> results{};
};

/// Runs steps, and frees each value after its last use.
class Plan {
 public:
  /// With `remembers`, a step whose inputs are numbered keeps its outputs until it meets other inputs. That folds
  /// constants, shape arithmetic and whatever is derived from weights, and redoes them if a shape or a weight changes.
  Plan(StepList list, bool remembers);

  bool needs_argument(std::size_t index) const { return arguments_[index] != kUnused; }
  /// Takes the arguments out of `call`.
  Values run(Inputs& call);

 private:
  static constexpr int kUnused = -1;

  struct Entry {
    Step step;
    std::vector<int> last_uses{};
    std::vector<std::uint64_t> kept_for{};
    Values kept{};
  };

  Values run_or_recall(Entry& entry, Inputs& in) const;

  std::vector<int> arguments_;
  std::vector<Entry> entries_;
  std::vector<int> results_;
  std::size_t slots_ = 0;
  bool remembers_;
};

}  // namespace fragflow
