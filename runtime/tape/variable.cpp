#include "base/handles.h"
#include "fragflow/autodiff.h"
#include "runtime/backend/dispatch.h"
#include "runtime/core/expect.h"
#include "runtime/core/recorder.h"

namespace fragflow {
namespace {

const Variable& assigned(const Variable& variable, const Tensor& value) {
  variable.assign(value);
  return variable;
}

}  // namespace

struct Variable::Slot {
  const std::string name;
  const Backend backend;
  Tensor value;
};

Variable::Variable(const Tensor& initial, std::string name)
    : slot_{std::make_shared<Slot>(Slot{std::move(name), initial.backend(), with_full_precision(initial)})} {}

Tensor Variable::value() const {
  const Slot& slot = held_by(slot_, "a Variable");
  if (FunctionTrace* trace = tracing().function) return trace->read(*this);
  const std::lock_guard lock{Engine::of(slot.backend).mutex};
  return slot.value;
}

void Variable::assign(const Tensor& value) const {
  if (tracing().function != nullptr)
    throw invalid_argument("variable '{}' is assigned to, which a graph cannot do", name());
  const Tensor old = this->value();
  if (value.backend() != slot_->backend)
    throw invalid_argument("variable '{}': the value belongs to another backend", name());
  if (value.shape() != old.shape() || value.dtype() != old.dtype()) {
    throw invalid_argument("variable '{}': the value is {}{}, expected {}{}", name(), value.dtype(), value.shape(),
                           old.dtype(), old.shape());
  }
  Engine& engine = Engine::of(slot_->backend);
  const std::lock_guard lock{engine.mutex};
  const Tensor previous = std::exchange(slot_->value, with_full_precision(value));
  for (Recorder* tape : engine.tapes) tape->reassign(previous, slot_->value);
}

const std::string& Variable::name() const noexcept {
  static const std::string none;
  return slot_ != nullptr ? slot_->name : none;
}

const Variable& operator+=(const Variable& variable, const Operand& other) {
  return assigned(variable, variable + other);
}
const Variable& operator-=(const Variable& variable, const Operand& other) {
  return assigned(variable, variable - other);
}
const Variable& operator*=(const Variable& variable, const Operand& other) {
  return assigned(variable, variable * other);
}
const Variable& operator/=(const Variable& variable, const Operand& other) {
  return assigned(variable, variable / other);
}

}  // namespace fragflow
