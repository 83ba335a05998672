#pragma once

#include <any>
#include <cstdint>
#include <span>
#include <unordered_set>
#include <vector>

#include "runtime/ops/registry.h"

namespace fragflow {

/// One recorded kernel call.
struct TapeNode {
  /// An input or output: always its shape, but its values only if a needed gradient asked for them.
  struct Value {
    /// 0 for an absent optional input.
    std::uint64_t id = 0;
    Shape shape{};
    DType dtype = DType::float32;
    bool is_watched = false;
    Tensor saved{};
  };

  /// The inputs under a name of the kernel's, or the outputs under "output".
  std::span<const Value> values(std::string_view name) const;
  /// The name of the input at a position. A list takes all the last positions.
  std::string_view input_name(std::size_t position) const;

  const KernelConfig* kernel;
  /// Null if the kernel has none.
  const GradConfig* gradient;
  std::any attrs;
  std::vector<Value> inputs{};
  std::vector<Value> outputs{};
  /// Whether it ran under `FullPrecision`, as a loss does. Its gradients then do too.
  bool full_precision = false;
};

/// Records the kernel calls that watched tensors reach, and runs them backwards.
class Tape {
 public:
  void watch(const Tensor& tensor);
  bool is_watching(const Tensor& tensor) const;

  /// Does nothing unless an input is watched.
  void record(const KernelConfig& kernel, const GradConfig* gradient, const Tensors& inputs, const std::any& attrs,
              const Tensors& outputs);

  /// Carries `dys` from `ys` back to each of `xs`, freeing what was saved as it goes.
  Tensors backpropagate(const Tensors& ys, const Tensors& dys, const Tensors& xs) &&;

 private:
  std::unordered_set<std::uint64_t> watched_;
  std::vector<TapeNode> nodes_;
};

/// `run_kernel` with a gradient that is not in the registry.
Tensors run_kernel(const Backend& backend, const KernelConfig& kernel, const GradConfig* gradient,
                   const Tensors& inputs, const std::any& attrs);

}  // namespace fragflow
