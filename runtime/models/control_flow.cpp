#include "runtime/models/control_flow.h"

#include <algorithm>

namespace fragflow {
namespace {

Values run_branch(Plan& branch, Inputs& in) {
  in.values.erase(in.values.begin());
  return branch.run(in);
}

bool loop_goes_on(Plan& condition, const Inputs& state) {
  Inputs call = state;
  call.values = condition.run(call);
  if (call.size() != 1 || !call.values[0].alive()) throw invalid_argument("the condition does not give one value");
  return call.truth(0);
}

}  // namespace

Op while_op(std::shared_ptr<Plan> condition, std::shared_ptr<Plan> body) {
  return [condition = std::move(condition), body = std::move(body)](Inputs& in) {
    for (int round = 0; loop_goes_on(*condition, in); ++round) {
      if (round == kMaxLoopRounds) throw resource_exhausted("the loop has not ended after {} rounds", round);
      in.values = body->run(in);
    }
    return std::move(in.values);
  };
}

Op if_op(std::vector<std::shared_ptr<Plan>> branches) {
  return [branches = std::move(branches)](Inputs& in) { return run_branch(*branches[in.truth(0) ? 0 : 1], in); };
}

Op case_op(std::vector<std::shared_ptr<Plan>> branches) {
  return [branches = std::move(branches)](Inputs& in) {
    const auto index = static_cast<std::size_t>(in.integer(0));
    return run_branch(*branches[std::min(index, branches.size() - 1)], in);
  };
}

}  // namespace fragflow
