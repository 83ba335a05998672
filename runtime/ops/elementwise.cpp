#include "runtime/ops/elementwise.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "glsl/text.h"
#include "runtime/backend/tensors.h"
#include "runtime/ops/elementwise_table.h"
#include "runtime/ops/expect.h"
#include "runtime/ops/registry.h"
#include "runtime/ops/values.h"

// Turns the rows of the elementwise table into kernels, gradients and terms.

namespace fragflow {
namespace {

using OptionalTerms = std::array<std::optional<Term>, 3>;

const std::unordered_map<std::string_view, const ElementwiseOp*>& elementwise_ops() {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const ElementwiseOp*> ops;
    for (const auto half : {arithmetic_ops(), activation_ops()}) {
      for (const ElementwiseOp& op : half) ops[op.name] = &op;
    }
    return ops;
  }();
  return by_name;
}

std::size_t operand_count(const ElementwiseOp& op) { return op.inputs.size() + op.attrs.size(); }

std::string_view operand_name(const ElementwiseOp& op, std::size_t i) {
  return i < op.inputs.size() ? InputName{op.inputs[i]}.name : op.attrs[i - op.inputs.size()].name;
}

/// The number that stands for an operand which is no tensor.
double operand_number(const ElementwiseOp& op, std::size_t i, const ElementwiseAttrs* attrs) {
  if (attrs != nullptr && attrs->numbers[i]) return *attrs->numbers[i];
  if (i < op.inputs.size()) throw invalid_argument("input {} is missing", operand_name(op, i));
  const auto& [name, fallback] = op.attrs[i - op.inputs.size()];
  if (!fallback) throw invalid_argument("attr {} is missing", name);
  return *fallback;
}

DTypes operand_dtypes(const ElementwiseOp& op) {
  DTypes dtypes = op.forms[0].dtypes;
  for (const ElementwiseOp::Form& form : op.forms) dtypes = dtypes | form.dtypes;
  return dtypes;
}

/// The dtype that the operands share; float32 if all are numbers.
DType shared_dtype(const ElementwiseOp& op, const OptionalTerms& terms) {
  std::optional<std::size_t> first;
  for (std::size_t i = 0; i < op.inputs.size(); ++i) {
    if (!terms[i] || op.inputs[i] == "condition") continue;
    if (!first) first = i;
    if (terms[i]->dtype != terms[*first]->dtype) {
      throw invalid_argument("{} has dtype {}, expected the {} of {}", operand_name(op, i), terms[i]->dtype,
                             terms[*first]->dtype, operand_name(op, *first));
    }
  }
  return first ? terms[*first]->dtype : DType::float32;
}

Term number_term(const ElementwiseOp& op, std::size_t i, double number, DType dtype,
                 std::vector<ShaderParameter>& uniforms) {
  // An infinite attr is a bound that no int32 passes.
  if (i >= op.inputs.size() && dtype == DType::int32 && std::isinf(number)) {
    number = number < 0 ? std::numeric_limits<int>::min() : std::numeric_limits<int>::max();
  }
  const std::string name = "number" + std::to_string(uniforms.size());
  uniforms.push_back({name, expect_uniform(operand_name(op, i), number, dtype)});
  return {dtype == DType::complex64 ? "vec2($" + name + ", 0.0)" : "$" + name, dtype};
}

/// What a row computes. The operands that have no term are numbers, which are added to `uniforms`.
Term row_term(const ElementwiseOp& op, OptionalTerms terms, const std::any& attrs,
              std::vector<ShaderParameter>& uniforms) {
  if (op.inputs[0] == "condition" && terms[0] && terms[0]->dtype != DType::boolean) {
    throw invalid_argument("condition has dtype {}, expected bool", terms[0]->dtype);
  }
  const DType dtype = shared_dtype(op, terms);
  const auto form = std::find_if(op.forms.begin(), op.forms.end(), [&](auto& f) { return f.dtypes.contains(dtype); });
  if (form == op.forms.end()) {
    throw invalid_argument("the operands have dtype {}, expected {}", dtype, to_string(operand_dtypes(op)));
  }
  glsl::Bindings operands;
  for (std::size_t i = 0; i < operand_count(op); ++i) {
    if (!terms[i])
      terms[i] = number_term(op, i, operand_number(op, i, std::any_cast<ElementwiseAttrs>(&attrs)), dtype, uniforms);
    operands.emplace_back(operand_name(op, i), terms[i]->expression);
  }
  const DType result = form->result.value_or(dtype);
  return {(result == DType::boolean ? "int(" : "(") + glsl::fill(form->expression, operands) + ")", result};
}

/// Adds a tensor to a formula's operands.
Term tensor_term(Formula& formula, const Tensor& tensor) {
  const std::string name(1, static_cast<char>('a' + formula.operands.size()));
  if (tensor.dtype() != DType::complex64) {
    formula.operands.push_back({name, tensor});
    return {name, tensor.dtype()};
  }
  const auto [real, imag] = split_complex(tensor);
  formula.operands.push_back({name + "_real", real});
  formula.operands.push_back({name + "_imag", imag});
  return {glsl::fill("vec2(${x}_real, ${x}_imag)", {{"$x", name}}), DType::complex64};
}

Tensor evaluate_term(Formula& formula, const Term& term) {
  if (term.dtype != DType::complex64) {
    formula.code = "result = " + term.expression + ";";
    formula.results[0].dtype = term.dtype;
    return evaluate(formula);
  }
  formula.code = "vec2 z = " + term.expression + "; real = z.x; imag = z.y;";
  formula.results = {{"real"}, {"imag"}};
  const Tensors parts = evaluate_all(formula);
  return join_complex(parts[0], parts[1]);
}

Tensor run_row(const ElementwiseOp& op, const Tensors& inputs, const std::any& attrs) {
  Formula formula{.name = std::string{op.name} + "Program"};
  OptionalTerms terms;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].defined()) terms[i] = tensor_term(formula, inputs[i]);
  }
  return evaluate_term(formula, row_term(op, std::move(terms), attrs, formula.uniforms));
}

/// Every row with attrs has one input, and then "alpha" or the two bounds.
std::any parse_row_attrs(AttrReader& in) {
  ElementwiseAttrs attrs;
  if (in.has("clipValueMax")) {
    in.optional("clipValueMin", attrs.numbers[1]).optional("clipValueMax", attrs.numbers[2]);
  } else {
    in.optional("alpha", attrs.numbers[1]);
  }
  return attrs;
}

/// The operand that a letter of `Partial::reads` stands for.
std::size_t operand_of(char letter) { return letter == 'x' ? 0 : letter - 'a'; }

Tensor run_partial(const ElementwiseOp& op, const ElementwiseOp::Partial& partial, const Backprop& g) {
  ElementwiseOp::Saved saved{g.dy};
  const std::array operands{&saved.a, &saved.b, &saved.c};
  for (const char letter : partial.reads) {
    const std::size_t i = operand_of(letter);
    if (letter == 'y') {
      saved.y = g.saved("output");
    } else if (letter == 'x') {
      saved.x = g.saved(operand_name(op, i));
    } else if (i < op.inputs.size() && g.count(operand_name(op, i)) > 0) {
      *operands[i] = g.saved(operand_name(op, i));
    } else {
      *operands[i] = operand_number(op, i, &g.attrs<ElementwiseAttrs>());
    }
  }
  return partial.gradient(saved);
}

GradConfig row_gradient(const ElementwiseOp& op) {
  GradConfig config{op.name};
  for (std::size_t i = 0; i < op.inputs.size(); ++i) {
    GradConfig::Input& input = config.gradients.emplace_back(GradConfig::Input{operand_name(op, i), {}, zero_gradient});
    if (op.partials.empty() || op.partials[i].gradient == nullptr) continue;
    for (const char letter : op.partials[i].reads) {
      if (letter == 'y') input.saves.emplace_back("output");
      if (operand_of(letter) < op.inputs.size()) input.saves.push_back(operand_name(op, operand_of(letter)));
    }
    input.gradient = [&op, i](const Backprop& g) { return run_partial(op, op.partials[i], g); };
  }
  return config;
}

struct CastAttrs {
  DType dtype = DType::float32;
};

void fields(AttrReader& in, CastAttrs& attrs) { in.required("dtype", attrs.dtype); }

Term cast_term(const Term& x, DType to) {
  const auto wrap = [&](std::string_view pattern) { return Term{glsl::fill(pattern, {{"x", x.expression}}), to}; };
  if (x.dtype == to) return x;
  if (to == DType::complex64) return wrap("vec2(x, 0.0)");
  if (x.dtype == DType::complex64) {
    return to == DType::boolean ? wrap("int(x != vec2(0.0))") : cast_term({x.expression + ".x"}, to);
  }
  if (to == DType::float32) return wrap("float(x)");
  if (x.dtype == DType::float32) return wrap(to == DType::int32 ? "guarded_int(x)" : "int(is_nan(x) || x != 0.0)");
  return wrap(to == DType::int32 ? "x" : "int(x != 0)");
}

Tensor cast_kernel(const Tensor& x, const CastAttrs& attrs) {
  if (x.dtype() == attrs.dtype) return view_as(x, x.shape());
  if (x.dtype() == DType::boolean && attrs.dtype == DType::int32) return reinterpret(x, attrs.dtype);
  Formula formula{.name = "CastProgram"};
  return evaluate_term(formula, cast_term(tensor_term(formula, x), attrs.dtype));
}

Tensor add_n_kernel(const Tensors& tensors) {
  if (tensors.empty()) throw invalid_argument("tensors is empty, expected at least one");
  for (std::size_t i = 1; i < tensors.size(); ++i) {
    expect_shape(fmt::format("tensors[{}]", i), tensors[i], tensors[0].shape());
    expect_dtype(fmt::format("tensors[{}]", i), tensors[i], {tensors[0].dtype()});
  }
  Tensor total = view_as(tensors[0], tensors[0].shape());
  for (std::size_t next = 1; next < tensors.size();) {
    Formula formula{.name = "AddNProgram"};
    Term term = tensor_term(formula, total);
    // A complex tensor takes two operands.
    for (; next < tensors.size() && formula.operands.size() + 2 <= Formula::kMaxOperands; ++next) {
      term.expression += " + " + tensor_term(formula, tensors[next]).expression;
    }
    total = evaluate_term(formula, term);
  }
  return total;
}

/// Unlike `where`, it does not broadcast, and a vector picks along the first axis.
Tensor select_kernel(const Tensor& condition, const Tensor& t, const Tensor& e) {
  expect_shape("e", e, t.shape());
  if (condition.rank() > 0) {
    expect_shape("condition", condition, condition.rank() == 1 && t.rank() > 1 ? Shape{t.shape()[0]} : t.shape());
  }
  std::vector<int> aligned = condition.shape().dims();
  aligned.resize(t.rank(), 1);
  return where(view_as(condition, aligned), t, e);
}

}  // namespace

bool is_elementwise(std::string_view kernel_name) {
  return kernel_name == "Cast" || elementwise_ops().contains(kernel_name);
}

std::optional<Term> elementwise_term(std::string_view kernel_name, std::span<const Term> given, const std::any& attrs,
                                     std::vector<ShaderParameter>& uniforms) {
  // A driver would simplify across terms as if all values were finite: x - x, (a + b) - b, exp(log(x)).
  std::vector<Term> inputs;
  for (const Term& term : given) {
    inputs.push_back(
        {glsl::fill("opaque_copy(x, $i)", {{"x", term.expression}, {"$i", static_cast<int>(inputs.size())}}),
         term.dtype});
  }
  const auto is_complex = [](const Term& term) { return term.dtype == DType::complex64; };
  if (!is_elementwise(kernel_name) || std::any_of(inputs.begin(), inputs.end(), is_complex)) return std::nullopt;
  if (kernel_name == "Cast") {
    const auto* to = std::any_cast<CastAttrs>(&attrs);
    if (inputs.size() != 1 || to == nullptr || to->dtype == DType::complex64) return std::nullopt;
    return cast_term(inputs[0], to->dtype);
  }
  const ElementwiseOp& op = *elementwise_ops().at(kernel_name);
  if (inputs.size() != op.inputs.size()) return std::nullopt;
  OptionalTerms terms;
  std::copy(inputs.begin(), inputs.end(), terms.begin());
  try {
    std::vector<ShaderParameter> extended = uniforms;
    Term term = row_term(op, std::move(terms), attrs, extended);
    if (is_complex(term)) return std::nullopt;
    uniforms = std::move(extended);
    return term;
  } catch (const Error&) {
    return std::nullopt;  // The kernel itself will say what is wrong.
  }
}

Tensor elementwise(std::string_view name, std::initializer_list<Operand> operands) {
  Tensors inputs(elementwise_ops().at(name)->inputs.size());
  ElementwiseAttrs attrs;
  for (std::size_t i = 0; const Operand& operand : operands) {
    if (operand.is_number()) attrs.numbers[i] = operand.number();
    if (i < inputs.size()) inputs[i] = operand.tensor();
    ++i;
  }
  if (std::all_of(operands.begin(), operands.end(), [](const Operand& operand) { return operand.is_number(); })) {
    throw invalid_argument("{}: all operands are numbers, expected a tensor among them", name);
  }
  return run_kernel(name, inputs, attrs);
}

Tensor cast(const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : run_kernel("Cast", {x}, CastAttrs{dtype}); }

Tensor add_n(const Tensors& tensors) { return run_kernel("AddN", tensors); }

void register_elementwise(Registry& registry) {
  for (const auto& [name, op] : elementwise_ops()) {
    const auto call = [&row = *op](const Backend& /*unused*/, const Tensors& inputs, const std::any& attrs) {
      return Tensors{run_row(row, inputs, attrs)};
    };
    const DTypes dtypes = op->inputs[0] == "condition" ? kBool : operand_dtypes(*op);
    registry.add(KernelConfig{name, op->inputs, dtypes, {call, op->attrs.empty() ? nullptr : parse_row_attrs}});
    registry.add(row_gradient(*op));
  }
  registry.add(KernelConfig{"Cast", {"x"}, kAnyDType, kernel(cast_kernel)});
  registry.add(GradConfig{"Cast", {{"x", {"x"}, [](const Backprop& g) { return cast(g.dy, g.saved("x").dtype()); }}}});
  registry.add(KernelConfig{"AddN", {"tensors..."}, kNumeric | kComplex, kernel(add_n_kernel)});
  registry.add(GradConfig{"AddN", {{"tensors", {}, [](const Backprop& g) { return g.dy; }}}});
  registry.add(KernelConfig{.name = "Select",
                            .inputs = {"condition", "t", "e"},
                            .dtypes = kBool,
                            .run = kernel(select_kernel),
                            .composite = true});
}

}  // namespace fragflow
