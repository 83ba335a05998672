#include "runtime/ops/elementwise.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

#include "fragflow/shaping.h"
#include "glsl/text.h"
#include "runtime/backend/host_tensor.h"
#include "runtime/backend/tensors.h"
#include "runtime/core/apply.h"
#include "runtime/core/logits.h"
#include "runtime/ops/elementwise_table.h"
#include "runtime/ops/registry.h"
#include "runtime/ops/values.h"

// Turns the rows of the elementwise table into ops and terms.

namespace fragflow {
namespace {

/// The op of a row, which its functions find through the call.
struct RowDef : OpDef {
  const ElementwiseOp* row = nullptr;
};

const ElementwiseOp& row_of(const OpDef& op) { return *static_cast<const RowDef&>(op).row; }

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
DType shared_dtype(const ElementwiseOp& op, const Terms& terms) {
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

ShaderValue number_uniform(const ElementwiseOp& op, std::size_t i, const std::any& attrs, DType dtype) {
  double number = operand_number(op, i, std::any_cast<ElementwiseAttrs>(&attrs));
  // An infinite attr is a bound that no int32 passes.
  if (i >= op.inputs.size() && dtype == DType::int32 && std::isinf(number)) {
    number = number < 0 ? std::numeric_limits<int>::min() : std::numeric_limits<int>::max();
  }
  return expect_uniform(operand_name(op, i), number, dtype);
}

const ElementwiseOp::Form& form_for(const ElementwiseOp& op, DType dtype) {
  const auto form = std::ranges::find_if(op.forms, [&](auto& each) { return each.dtypes.contains(dtype); });
  if (form == op.forms.end()) {
    throw invalid_argument("the operands have dtype {}, expected {}", dtype, to_string(operand_dtypes(op)));
  }
  return *form;
}

/// What a row computes. The operands that have no term are numbers, which are added to `uniforms`.
Term row_term(const ElementwiseOp& op, Terms terms, const std::any& attrs, std::vector<ShaderParameter>& uniforms) {
  const DType dtype = shared_dtype(op, terms);
  const ElementwiseOp::Form& form = form_for(op, dtype);
  glsl::Bindings operands;
  for (std::size_t i = 0; i < operand_count(op); ++i) {
    if (!terms[i]) {
      const std::string name = "number" + std::to_string(uniforms.size());
      uniforms.push_back({name, number_uniform(op, i, attrs, dtype)});
      terms[i] = {dtype == DType::complex64 ? "vec2($" + name + ", 0.0)" : "$" + name, dtype};
    }
    operands.emplace_back(operand_name(op, i), terms[i]->expression);
  }
  const DType result = form.result.value_or(dtype);
  return {(result == DType::boolean ? "int(" : "(") + glsl::fill(form.expression, operands) + ")", result};
}

TensorType row_type(const OpCall& call) {
  const ElementwiseOp& op = row_of(call.op);
  Terms terms;
  std::optional<Shape> shape;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const Tensor& input = call.inputs[i];
    if (!input.defined()) continue;
    terms[i] = {{}, input.dtype()};
    if (shape != input.shape()) shape = shape ? broadcast_shapes(*shape, input.shape()) : input.shape();
  }
  if (!shape) throw invalid_argument("all operands are numbers, expected a tensor among them");
  const DType dtype = shared_dtype(op, terms);
  const DType result = form_for(op, dtype).result.value_or(dtype);
  for (std::size_t i = 0; i < operand_count(op); ++i) {
    if (!terms[i]) number_uniform(op, i, call.attrs, dtype);
  }
  return {result, std::move(*shape)};
}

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

Term lone_term(const OpDef& op, Terms inputs, const std::any& attrs, std::vector<ShaderParameter>& uniforms) {
  if (&op == &kCast) return cast_term(*inputs[0], std::any_cast<const CastAttrs&>(attrs).dtype);
  return row_term(row_of(op), std::move(inputs), attrs, uniforms);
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

Tensors run_elementwise(const OpCall& call) {
  Formula formula{.name = std::string{call.op.name} + "Program"};
  const auto is_scalar = [](const Tensor& input) { return is_small_host_value(input) && input.rank() == 0; };
  const auto is_operand = [&](const Tensor& input) { return input.defined() && !is_scalar(input); };
  const bool has_operand = std::ranges::any_of(call.inputs, is_operand);
  Terms terms;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const Tensor& input = call.inputs[i];
    if (has_operand && is_scalar(input)) {
      formula.uniforms.push_back({"number" + std::to_string(formula.uniforms.size()), scalar_uniform(input)});
      terms[i] = {"$" + formula.uniforms.back().name, input.dtype()};
    } else if (input.defined()) {
      terms[i] = tensor_term(formula, input);
    }
  }
  return {evaluate_term(formula, lone_term(call.op, std::move(terms), call.attrs, formula.uniforms))};
}

Tensors run_sigmoid(const OpCall& call) {
  return {with_logits(run_elementwise(call)[0], call.inputs[0], Squashing::sigmoid)};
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

Tensor run_partial(const Backprop& g) {
  const ElementwiseOp& op = row_of(g.op);
  const ElementwiseOp::Partial& partial = op.partials[g.position];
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

bool takes_floats_to_floats(const ElementwiseOp::Form& form) {
  return (form.dtypes.contains(DType::float32) || form.dtypes.contains(DType::complex64)) &&
         kDifferentiable.contains(form.result.value_or(DType::float32));
}

RowDef define_row(const ElementwiseOp& op) {
  RowDef def{
      {.name = op.name,
       .dtypes = op.inputs[0] == "condition" ? kBool : operand_dtypes(op),
       .infer = infer<row_type>,
       .run = {op.name == "Sigmoid" ? run_sigmoid : run_elementwise, op.attrs.empty() ? nullptr : parse_row_attrs},
       .width = op.width,
       .fusion = Fusion::elementwise,
       .on_host = {elementwise_on_host},
       .is_discrete = std::ranges::none_of(op.forms, takes_floats_to_floats)},
      &op};
  for (std::size_t i = 0; i < op.inputs.size(); ++i) {
    const bool is_flat = op.partials.empty() || op.partials[i].gradient == nullptr;
    GradientDef gradient{operand_name(op, i), {}, is_flat ? zero_gradient : run_partial};
    for (const char letter : is_flat ? "" : op.partials[i].reads) {
      if (letter == 'y') gradient.saves.push_back("output");
      if (operand_of(letter) < op.inputs.size()) gradient.saves.push_back(operand_name(op, operand_of(letter)));
    }
    def.inputs.push_back(op.inputs[i]);
    def.gradients.push_back(gradient);
  }
  return def;
}

const std::unordered_map<std::string_view, RowDef>& row_defs() {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, RowDef> defs;
    for (const auto half : {arithmetic_ops(), activation_ops()}) {
      for (const ElementwiseOp& op : half) defs.emplace(op.name, define_row(op));
    }
    return defs;
  }();
  return by_name;
}

}  // namespace

void fields(AttrReader& in, CastAttrs& attrs) { in.required("dtype", attrs.dtype); }

namespace {

TensorType cast_type(const Tensor& x, const CastAttrs& attrs) { return {attrs.dtype, x.shape()}; }

Tensor cast_kernel(const Tensor& x, const OpCall& call, const CastAttrs& attrs) {
  if (x.dtype() == attrs.dtype) return view_as(x, x.shape());
  if (x.dtype() == DType::boolean && attrs.dtype == DType::int32) return reinterpret(x, attrs.dtype);
  return run_elementwise(call)[0];
}

TensorType add_n_type(const Tensors& tensors) {
  TensorType type{tensors[0].dtype(), tensors[0].shape()};
  for (std::size_t i = 1; i < tensors.size(); ++i) {
    expect_shape(fmt::format("tensors[{}]", i), tensors[i], type.shape);
    expect_dtype(fmt::format("tensors[{}]", i), tensors[i], {type.dtype});
    type.shape = common_shape(type.shape, tensors[i].shape());
  }
  return type;
}

Tensor add_n_kernel(const Tensors& tensors) {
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
  return where(reshape(condition, aligned), t, e);
}

constexpr OpDef kSelect{
    .name = "Select", .inputs = {"condition", "t", "e"}, .dtypes = kBool, .run = kernel<select_kernel>};

}  // namespace

constexpr OpDef kCast{.name = "Cast",
                      .inputs = {"x"},
                      .dtypes = kAnyDType,
                      .infer = infer<cast_type>,
                      .run = kernel<cast_kernel>,
                      .gradients = {{"x", {}, [](const Backprop& g) { return cast(g.dy, g.type("x").dtype); }}},
                      .fusion = Fusion::elementwise,
                      .on_host = {elementwise_on_host}};

constexpr OpDef kAddN{.name = "AddN",
                      .inputs = {"tensors..."},
                      .dtypes = kNumeric | kComplex,
                      .infer = infer<add_n_type>,
                      .run = kernel<add_n_kernel>,
                      .gradients = {{"tensors", {}, pass_gradient}}};

const OpDef& elementwise_op(std::string_view name) { return row_defs().at(name); }

Term elementwise_term(const OpDef& op, Terms inputs, const std::any& attrs, std::vector<ShaderParameter>& uniforms) {
  // A driver would simplify across terms as if all values were finite: x - x, (a + b) - b, exp(log(x)).
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i] || inputs[i]->is_opaque) continue;
    inputs[i]->expression =
        glsl::fill("opaque_copy(x, $i)", {{"x", inputs[i]->expression}, {"$i", static_cast<int>(i)}});
  }
  return lone_term(op, std::move(inputs), attrs, uniforms);
}

ShaderValue scalar_uniform(const Tensor& scalar) {
  const HostTensor& value = host_values(scalar);
  return value.dtype == DType::float32 ? ShaderValue(value.floats[0]) : ShaderValue(value.ints[0]);
}

Tensor elementwise(std::string_view name, std::initializer_list<Operand> operands) {
  const OpDef& op = elementwise_op(name);
  Tensors inputs(op.inputs.size());
  ElementwiseAttrs attrs;
  for (std::size_t i = 0; const Operand& operand : operands) {
    if (operand.is_number()) attrs.numbers[i] = operand.number();
    if (i < inputs.size()) inputs[i] = operand.tensor();
    ++i;
  }
  return apply_op(op, inputs, attrs);
}

Tensor cast(const Tensor& x, DType dtype) { return x.dtype() == dtype ? x : apply_op(kCast, {x}, CastAttrs{dtype}); }

Tensor add_n(const Tensors& tensors) { return apply_op(kAddN, tensors); }

void register_elementwise(Registry& registry) {
  for (const auto& [name, def] : row_defs()) registry.add({&def});
  registry.add({&kCast, &kAddN, &kSelect});
}

}  // namespace fragflow
