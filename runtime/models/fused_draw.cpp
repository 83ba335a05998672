#include <algorithm>
#include <unordered_map>

#include "runtime/models/fusion.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/registry.h"

namespace fragflow {
namespace {

/// A group as a formula. Its names count up in order of use, so groups that do the same share a shader.
struct GroupFormula {
  Formula formula{.name = "FusedElementwiseProgram"};
  /// The argument behind each operand.
  std::vector<std::size_t> operand_arguments{};
  /// The uniforms that stand for scalars on the host, each with its argument.
  std::vector<std::pair<std::size_t, std::size_t>> scalar_arguments{};

  Term bind(std::size_t argument, const Value& value) {
    if (value.is_host_scalar()) {
      const std::string name = fmt::format("scalar{}", scalar_arguments.size());
      scalar_arguments.emplace_back(formula.uniforms.size(), argument);
      formula.uniforms.push_back({name, 0});
      return {"$" + name, value.dtype()};
    }
    operand_arguments.push_back(argument);
    formula.operands.push_back({fmt::format("operand{}", formula.operands.size()), {}});
    return {formula.operands.back().name, value.dtype()};
  }

  Formula with_values(const Inputs& in) const {
    Formula bound = formula;
    for (std::size_t i = 0; i < operand_arguments.size(); ++i) bound.operands[i].tensor = in[operand_arguments[i]];
    for (const auto& [uniform, argument] : scalar_arguments) {
      const HostTensor& scalar = in.values[argument].host();
      bound.uniforms[uniform].value =
          scalar.dtype == DType::float32 ? ShaderValue(scalar.floats[0]) : ShaderValue(scalar.ints[0]);
    }
    return bound;
  }
};

/// Nothing if the dtypes do not suit a formula.
std::optional<GroupFormula> write_group_formula(const StepList& group, const Values& arguments) {
  GroupFormula written;
  std::unordered_map<int, Term> terms;
  const auto argument_of = [&](int slot) {
    return std::find(group.arguments.begin(), group.arguments.end(), slot) - group.arguments.begin();
  };
  bool has_product = false;
  int count = 0;
  for (const Step& step : group.steps) {
    if (step.product) {
      terms[step.outputs[0]] = {"value", arguments[argument_of(step.inputs[0])].dtype()};
      has_product = true;
      continue;
    }
    std::vector<int> slots = step.inputs;
    const bool commutes = step.kernel == "Add" || step.kernel == "Multiply";
    if (commutes && !terms.contains(slots[0]) && terms.contains(slots[1])) std::swap(slots[0], slots[1]);
    std::vector<Term> inputs;
    for (const int slot : slots) {
      if (!terms.contains(slot)) terms[slot] = written.bind(argument_of(slot), arguments[argument_of(slot)]);
      inputs.push_back(terms[slot]);
    }
    Terms operands;
    std::ranges::copy(inputs, operands.begin());
    std::optional<Term> term;
    try {
      term =
          elementwise_term(builtin_registry().op(step.kernel), operands, step.kernel_attrs, written.formula.uniforms);
    } catch (const Error&) {
      return {};  // The op itself will say what is wrong.
    }
    if (term->dtype == DType::complex64 || std::ranges::count(inputs, DType::complex64, &Term::dtype) > 0) return {};
    const std::string name = fmt::format("term{}", count++);
    written.formula.code +=
        fmt::format("{} {} = {};\n", term->dtype == DType::float32 ? "float" : "int", name, term->expression);
    terms[step.outputs[0]] = {name, term->dtype};
  }
  const Term& result = terms[group.results[0]];
  if (!has_product && written.formula.operands.empty()) return {};
  written.formula.code += fmt::format("result = {};", result.expression);
  written.formula.results[0].dtype = result.dtype;
  return written;
}

class FusedDraw {
 public:
  explicit FusedDraw(const StepList& group) : group_{group}, step_by_step_{group, false} {}

  Values operator()(Inputs& in) {
    std::vector<std::pair<DType, bool>> kinds;
    for (const Value& value : in.values) kinds.emplace_back(value.dtype(), value.is_host_scalar());
    if (kinds != written_for_) {
      written_ = write_group_formula(group_, in.values);
      written_for_ = std::move(kinds);
    }
    if (!written_) return step_by_step_.run(in);
    const auto product = std::find_if(group_.steps.begin(), group_.steps.end(),
                                      [](const Step& step) { return step.product.has_value(); });
    try {
      const Formula formula = written_->with_values(in);
      if (product == group_.steps.end()) return evaluate(formula);
      return product->product->run(inputs_of(*product, group_.arguments, in), &formula);
    } catch (const Error& error) {
      throw within(product == group_.steps.end() ? group_.steps.back().label : product->label, error);
    }
  }

 private:
  StepList group_;
  Plan step_by_step_;
  std::optional<GroupFormula> written_;
  std::vector<std::pair<DType, bool>> written_for_;
};

}  // namespace

Op fused_draw(const StepList& group) { return FusedDraw{group}; }

}  // namespace fragflow
