#include "runtime/nn/function_tracer.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "runtime/backend/engine.h"
#include "runtime/executor/executor.h"
#include "runtime/graph/lengths.h"
#include "runtime/graph/passes/passes.h"
#include "runtime/graph/staging.h"
#include "runtime/graph/tracer.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/shaping.h"

namespace fragflow {
namespace {

class FunctionTracer final : public FunctionTrace {
 public:
  explicit FunctionTracer(const Backend& backend) : model_{backend}, tracer_{{backend, true, this}} {}

  ModelGraph trace(const std::vector<TensorSpec>& inputs, const ModelFunction& function) {
    Tensors arguments;
    for (const TensorSpec& spec : inputs) arguments.push_back(add_input(spec));
    const Tensors results = function(arguments, nn::Mode::either);
    if (results.empty()) throw invalid_argument("the function gives no tensor, expected at least one");
    for (const Tensor& result : results) add_output(result, results.size());
    if (!tracer_.captured().empty())
      throw invalid_argument("the function uses a tensor that was left over from another trace");
    model_.graph = tracer_.finish(results);
    // Inputs that no output reads stay, since a run gives them by position.
    const std::vector<int> numbers = prune(model_.graph);
    for (auto& [name, edge] : model_.names) edge.node = numbers[edge.node];
    std::erase_if(model_.names, [](const auto& entry) { return !entry.second; });
    const std::vector<Variable> read = variables_read(model_.graph);
    std::erase_if(model_.weights, [&](const Weight& weight) { return std::ranges::count(read, weight.variable) == 0; });
    return std::move(model_);
  }

  Tensor read(const Variable& variable) override {
    if (const auto found = symbols_.find(id_of(variable)); found != symbols_.end()) return found->second;
    const Untraced for_the_value;
    const Tensor value = variable.value();
    if (value.backend() != model_.backend)
      throw invalid_argument("variable '{}' belongs to another backend", variable.name());
    const std::string name = variable.name().empty() ? fmt::format("variable_{}", symbols_.size()) : variable.name();
    if (!weight_names_.insert(name).second)
      throw invalid_argument("two variables are named {}, expected a name for each", name);
    model_.weights.push_back(
        {name, variable, value.dtype() == DType::float32 ? Weight::Role::parameter : Weight::Role::state});
    return symbols_[id_of(variable)] = tracer_.weight(variable);
  }

  void mark_as_state(const Variable& variable) override {
    read(variable);
    std::ranges::find(model_.weights, variable, &Weight::variable)->role = Weight::Role::state;
  }

  // What a loop's body computes is no value of the model.
  void name(const Tensor& value, std::string_view name) override {
    if (&Tracer::current() == &tracer_) model_.names[unused_name(name)] = tracer_.edge(value);
  }

  Tensor reshape_free(const Tensor& x, const Shape& shape) override {
    if (std::ranges::count(shape, -1) < 2) return apply_op(kReshape, {x}, TargetShapeAttrs{shape});
    const Shape& old = x.shape();
    Lengths lengths{shape.begin(), shape.end()};
    std::vector<int> old_rest;
    std::vector<int> new_rest;
    for (int axis = 0; axis < std::max(old.rank(), shape.rank()); ++axis) {
      if (axis < std::min(old.rank(), shape.rank()) && old[axis] == kUnknownLength && shape[axis] == kUnknownLength) {
        lengths[axis] = Length{x, axis};
        continue;
      }
      if (axis < old.rank()) old_rest.push_back(old[axis]);
      if (axis < shape.rank()) new_rest.push_back(shape[axis]);
    }
    if (std::ranges::count(new_rest, -1) > 1) {
      throw invalid_argument("reshape: shape is {}, expected one -1 beside the free lengths of {}", shape, old);
    }
    if (is_known(old_rest)) {
      const Shape resolved = resolve_shape("reshape: the rest of shape", new_rest, old_rest);
      const int open = static_cast<int>(std::ranges::find(new_rest, -1) - new_rest.begin());
      for (int axis = 0; axis < shape.rank(); ++axis) {
        if (shape[axis] == -1 && (axis >= old.rank() || old[axis] != kUnknownLength)) lengths[axis] = resolved[open];
      }
    }
    return reshape_to(x, lengths);
  }

 private:
  std::string unused_name(std::string_view wanted) const {
    std::string name{wanted};
    for (int call = 2; model_.names.contains(name); ++call) name = fmt::format("{}_{}", wanted, call);
    return name;
  }

  Tensor add_input(TensorSpec spec) {
    if (spec.name.empty()) spec.name = unused_name("input");
    if (!spec.shape)
      throw invalid_argument("input {} has no shape, expected one, with -1 for a free length", spec.name);
    if (model_.names.contains(spec.name)) throw invalid_argument("two inputs are named {}", spec.name);
    expect_lengths("input " + spec.name, *spec.shape);
    Tensor argument = tracer_.argument(TensorType{spec.dtype, *spec.shape});
    model_.names[spec.name] = tracer_.edge(argument);
    model_.inputs.push_back(std::move(spec));
    return argument;
  }

  /// It keeps a name that it was given.
  void add_output(const Tensor& result, std::size_t count) {
    if (!result.defined()) throw invalid_argument("output {} is undefined, expected a tensor", model_.outputs.size());
    const Edge edge = tracer_.edge(result);
    const auto known = std::ranges::find_if(model_.names, [&](const auto& entry) {
      const auto has_name = [&](const auto& specs) {
        return std::ranges::count(specs, entry.first, &TensorSpec::name) > 0;
      };
      return entry.second == edge && !has_name(model_.inputs) && !has_name(model_.outputs);
    });
    const std::string name = known != model_.names.end()
                                 ? known->first
                                 : unused_name(count == 1 ? "output" : fmt::format("output_{}", model_.outputs.size()));
    model_.names[name] = edge;
    model_.outputs.push_back({name, result.dtype(), result.shape()});
  }

  ModelGraph model_;
  Tracer tracer_;
  std::unordered_map<VariableId, Tensor> symbols_;
  std::set<std::string> weight_names_;
};

}  // namespace

ModelGraph trace_function(const Backend& backend, const std::vector<TensorSpec>& inputs,
                          const ModelFunction& function) try {
  const ScopedValue unrecorded{Engine::of(backend).tapes, {}};
  return FunctionTracer{backend}.trace(inputs, function);
} catch (const NeedsValues&) {
  throw invalid_argument(
      "the function needs the values of a tensor, which has none while it is traced. It may not read one (item, "
      "to_vector, printing), make a Variable, or use an op whose shape depends on the data");
}

Model trace_model(const Backend& backend, const std::vector<TensorSpec>& inputs, const ModelFunction& function) try {
  const Backend::Scope scope{backend};
  ModelGraph model = trace_function(backend, inputs, function);
  check_free_lengths(model, function);
  return Executor::make_model(std::move(model));
} catch (const Error& error) {
  throw within("trace_model", error);
}

Model trace_model(const Backend& backend, const TensorSpec& input,
                  const std::function<Tensor(const Tensor&, nn::Mode)>& function) {
  return trace_model(backend, std::vector{input},
                     [&](const Tensors& inputs, nn::Mode mode) { return Tensors{function(inputs[0], mode)}; });
}

Tensor nn::by_mode(Mode mode, const std::function<Tensor()>& inference, const std::function<Tensor()>& training) {
  if (mode != Mode::either) return mode == Mode::training ? training() : inference();
  if (tracing().recorder == nullptr)
    throw invalid_argument("the mode is either, expected inference or training outside trace_model");
  const Tensor first = inference();
  const Tensor second = training();
  expect_dtype("by_mode: the result in training", second, {first.dtype()});
  expect_shape("by_mode: the result in training", second, first.shape());
  return in_training(first, second);
}

Tensor nn::named(const Tensor& x, std::string_view name) {
  if (tracing().function != nullptr && !name.empty()) tracing().function->name(x, name);
  return x;
}

}  // namespace fragflow
