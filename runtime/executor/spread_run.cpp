#include "runtime/executor/spread_run.h"

#include <cmath>

#include "base/handles.h"
#include "base/scoped_value.h"
#include "runtime/executor/runner.h"

namespace fragflow {

SpreadRun::SpreadRun(const Model& model, const Feeds& feeds, const RunOptions& options, Purpose purpose)
    : model_{model},
      engine_{Engine::of(model.backend())},
      output_names_{options.outputs},
      purpose_{purpose},
      queue_{engine_},
      context_{options.training} {
  const Backend::Scope scope{model.backend()};
  if (!engine_.tapes.empty()) {
    throw unimplemented("a run that is spread over frames has no gradient; call Model::run to differentiate");
  }
  call_ = Executor::of(model).make_call(feeds, output_names_, context_);
  auto snapshot = std::make_shared<std::unordered_map<VariableId, Tensor>>();
  for (const Variable& variable : variables_read(call_.runner->graph())) (*snapshot)[id_of(variable)] = variable;
  context_.snapshot = std::move(snapshot);
}

bool SpreadRun::advance(Milliseconds budget) {
  if (std::isnan(budget.count())) throw invalid_argument("advance: the budget is NaN, expected a time");
  const Backend::Scope scope{model_.backend()};
  if (failure_) std::rethrow_exception(failure_);
  if (outputs_) return true;
  try {
    const bool is_drawn = run_slice(budget);
    engine_.context.flush();
    if (!is_drawn) return false;
    Tensors outputs = Executor::of(model_).checked_outputs(cursor_->results(), output_names_);
    if (purpose_ == Purpose::run) context_.commit();
    outputs_ = std::move(outputs);
  } catch (...) {
    failure_ = std::current_exception();
    throw;
  }
  cursor_.reset();
  context_ = {};
  return true;
}

bool SpreadRun::run_slice(Milliseconds budget) {
  const ScopedValue queueing{engine_.queue, &queue_};
  const ScopedValue unrecorded{engine_.tapes, {}};
  queue_.begin_slice(budget);
  if (!cursor_) {
    queue_.record([&] { cursor_.emplace(call_.runner->plan_for(call_.arguments, context_), call_.arguments); });
    call_ = {};
  }
  while (queue_.drain()) {
    if (cursor_->is_at_end()) return true;
    if (!record_node()) break;
  }
  return false;
}

// A try that is given up leaves no trace.
bool SpreadRun::record_node() {
  RunContext context = context_;
  const std::uint64_t seed = engine_.seed;
  const bool is_recorded = queue_.record([&] { cursor_->step(context, true); });
  if (is_recorded) context_ = std::move(context);
  if (!is_recorded || purpose_ == Purpose::prepare) engine_.seed = seed;
  return is_recorded;
}

std::optional<Tensors> SpreadRun::outputs() const {
  const std::lock_guard lock{engine_.mutex};
  return outputs_;
}

SpreadRun& PendingRun::run() const { return held_by(run_, "a PendingRun"); }

bool PendingRun::advance(std::chrono::duration<double, std::milli> budget) const { return run().advance(budget); }

bool PendingRun::done() const { return run().outputs().has_value(); }

Tensors PendingRun::outputs() const {
  std::optional<Tensors> outputs = run().outputs();
  if (!outputs) throw invalid_argument("the run has no outputs yet: call advance until it gives true");
  return *std::move(outputs);
}

}  // namespace fragflow
