#include "runtime/formats/keras/topology/repeat_budget.h"

#include "base/errors.h"

namespace fragflow {

void RepeatBudget::spend(std::size_t bytes) {
  constexpr std::size_t kMaxMebibytes = 128;
  spent_ += bytes;
  if (spent_ > kMaxMebibytes << 20) {
    throw resource_exhausted("the model repeats more calls, arguments and names than the limit of {} MiB",
                             kMaxMebibytes);
  }
}

void RepeatBudget::spend(const std::vector<Argument>& arguments) {
  for (const Argument& argument : arguments) {
    spend(sizeof(Argument) + argument.text.size() + argument.keyword.size());
    if (argument.array) spend(argument.array->shape.elements() * sizeof(float));
    spend(argument.items);
  }
}

void RepeatBudget::spend(const std::vector<LayerCall>& calls) {
  for (const LayerCall& call : calls) {
    spend(sizeof(LayerCall) + call.inputs.size() * sizeof(Link));
    spend(call.arguments);
  }
}

}  // namespace fragflow
