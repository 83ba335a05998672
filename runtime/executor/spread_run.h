#pragma once

#include <exception>
#include <optional>

#include "runtime/backend/draw_queue.h"
#include "runtime/executor/cursor.h"
#include "runtime/executor/executor.h"

namespace fragflow {

/// What a `PendingRun` refers to. It takes turns to record one node of the plan, and to draw what that has queued.
class SpreadRun {
 public:
  /// Preparing leaves the model's state and the backend's seed alone.
  enum class Purpose { run, prepare };

  SpreadRun(const Model& model, const Feeds& feeds, const RunOptions& options, Purpose purpose);

  bool advance(Milliseconds budget);
  /// Absent until it is done.
  std::optional<Tensors> outputs() const;

 private:
  bool run_slice(Milliseconds budget);
  bool record_node();

  Model model_;
  Engine& engine_;
  std::vector<std::string> output_names_;
  Purpose purpose_;
  DrawQueue queue_;
  RunContext context_;
  Executor::Call call_;
  std::optional<Cursor> cursor_;
  std::optional<Tensors> outputs_;
  std::exception_ptr failure_;
};

}  // namespace fragflow
