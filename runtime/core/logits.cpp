#include "runtime/core/logits.h"

#include "runtime/backend/storage.h"

namespace fragflow {
namespace {

struct Logits {
  Tensor values;
  Squashing kind;
};

}  // namespace

Tensor with_logits(Tensor probabilities, const Tensor& logits, Squashing kind) {
  const std::shared_ptr<Engine>& engine = TensorData::of(logits).engine;
  if (!engine) return probabilities;
  const std::lock_guard lock{engine->mutex};
  // The copy has the same id, which tapes know it by, but no logits of its own: a chain of sigmoids is not kept whole.
  TensorData copy = TensorData::of(logits);
  copy.attachment.reset();
  TensorData::of(probabilities).attachment = Logits{TensorData::make(std::move(copy)), kind};
  return probabilities;
}

Tensor logits_of(const Tensor& probabilities, Squashing kind) {
  const auto* logits = std::any_cast<Logits>(&TensorData::of(probabilities).attachment);
  return logits != nullptr && logits->kind == kind ? logits->values : Tensor{};
}

}  // namespace fragflow
