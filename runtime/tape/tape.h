#pragma once

#include <cstdint>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "runtime/core/backprop.h"
#include "runtime/core/recorder.h"

namespace fragflow {

/// Records the ops that its sources reach, on any thread, and runs them backwards.
class Tape final : public Recorder {
 public:
  /// Starts to record. The sources belong to one backend.
  explicit Tape(Tensors sources);
  ~Tape();
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;

  void record(const OpCall& call, const Tensors& outputs) override;
  bool is_watching(const Tensor& tensor) const override;
  /// A variable's gradient is the sum of those of all the values that it had.
  void reassign(const Tensor& old_value, const Tensor& new_value) override;

  void stop();
  /// Stops, and carries `dys` from `ys` back to each source, freeing what was saved as it goes.
  Tensors backpropagate(const Tensors& ys, const Tensors& dys);
  /// The same, with an undefined tensor in place of the zeros for a source that `ys` do not depend on.
  Tensors backpropagate_to_used(const Tensors& ys, const Tensors& dys);

 private:
  void watch(const Tensor& tensor);
  /// The id under which a tensor's gradient adds up.
  std::uint64_t gradient_id(const Tensor& tensor) const;

  Tensors sources_;
  std::int64_t programs_at_start_;
  /// For each source, and each later value of a variable, the id of the source.
  std::unordered_map<std::uint64_t, std::uint64_t> source_ids_;
  std::unordered_set<std::uint64_t> watched_;
  std::vector<RecordedCall> calls_;
};

/// The 1 that a backward pass starts from. Throws unless the loss is one float. If the tape's sources are a number of
/// `variables` above 0, it also throws unless the loss depends on one of them.
Tensor loss_seed(std::string_view caller, const Tape& tape, const Tensor& loss, std::size_t variables);

}  // namespace fragflow
