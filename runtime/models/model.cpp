#include "fragflow/model.h"

#include <algorithm>
#include <set>

#include "base/shapes.h"
#include "fragflow/elementwise.h"
#include "runtime/backend/seeds.h"
#include "runtime/backend/tensors.h"
#include "runtime/models/executor.h"
#include "runtime/models/formats.h"

namespace fragflow {
namespace {

std::size_t input_position(const Graph& graph, std::string_view name) {
  const auto alias = graph.input_aliases.find(name);
  std::string known;
  for (const std::string_view spelling : {name, alias == graph.input_aliases.end() ? name.substr(0, name.rfind(":0"))
                                                                                   : std::string_view{alias->second}}) {
    const auto found = std::find_if(graph.inputs.begin(), graph.inputs.end(),
                                    [&](const TensorSpec& input) { return input.name == spelling; });
    if (found != graph.inputs.end()) return found - graph.inputs.begin();
  }
  for (const TensorSpec& input : graph.inputs) known += (known.empty() ? "" : ", ") + input.name;
  throw invalid_argument("the model has no input named {}; it has {}", name, known);
}

std::string describe_specs(std::string_view heading, const std::vector<TensorSpec>& specs,
                           const std::map<std::string, std::string, std::less<>>& aliases) {
  std::string text = fmt::format("{}:\n", heading);
  for (const TensorSpec& spec : specs) {
    text += fmt::format("  {}  {} {}", spec.name, spec.dtype, spec.shape ? to_string(*spec.shape) : "(any shape)");
    for (const auto& [key, name] : aliases) {
      if (name == spec.name && split_edge_name(key).first != name) text += fmt::format("  (signature key {})", key);
    }
    text += '\n';
  }
  return text;
}

std::string describe_ops(const Graph& graph) {
  std::map<std::string_view, int> counts;
  for (const Node& node : graph.main.nodes) ++counts[node.op];
  for (const Function& function : graph.library) {
    for (const Node& node : function.nodes) ++counts[node.op];
  }
  std::string text = "Ops:\n";
  for (const auto& [op, count] : counts) {
    if (op != "Const" && op != "Placeholder") text += fmt::format("  {:>5}  {}\n", count, op);
  }
  return text;
}

std::int64_t count_values(const std::vector<Variable>& variables) {
  std::int64_t count = 0;
  for (const Variable& variable : variables) count += variable.value().elements();
  return count;
}

/// Each variable once, though a model that is its own head has it twice.
std::vector<Variable> variables_where(const Graph& graph, bool (*wanted)(const Weight&)) {
  const Backend::Scope scope{graph.backend};
  std::vector<Variable> found;
  std::set<const std::string*> seen;
  for (const Weight& weight : graph.weights) {
    if (weight.variable && wanted(weight) && seen.insert(&weight.variable->name()).second)
      found.push_back(*weight.variable);
  }
  return found;
}

}  // namespace

ModelFormat Model::format() const { return executor_->graph().architecture ? ModelFormat::layers : ModelFormat::graph; }

Backend Model::backend() const { return executor_->graph().backend; }

const std::vector<TensorSpec>& Model::inputs() const { return executor_->graph().inputs; }

const std::vector<TensorSpec>& Model::outputs() const { return executor_->graph().outputs; }

std::vector<std::string> Model::nodes() const {
  std::multimap<Edge, std::string> in_order;
  for (const auto& [name, edge] : executor_->graph().names) in_order.emplace(edge, name);
  std::vector<std::string> names;
  for (const auto& [edge, name] : in_order) names.push_back(name);
  return names;
}

std::string Model::summary() const {
  const Graph& graph = executor_->graph();
  return fmt::format("Format: {} model\n{}{}{}Parameters: {} ({} trainable)\n", graph.architecture ? "layers" : "graph",
                     describe_specs("Inputs", graph.inputs, graph.input_aliases),
                     describe_specs("Outputs", graph.outputs, graph.output_aliases),
                     graph.architecture ? graph.architecture->describe(graph) : describe_ops(graph),
                     count_values(variables()), count_values(trainable_variables()));
}

Tensors Model::run(const Tensors& inputs, const RunOptions& options) const {
  const Backend::Scope scope{backend()};
  CallContext context{options.training};
  Tensors outputs = executor_->run(inputs, options.outputs, context);
  commit(context.updates);
  return outputs;
}

NamedTensors Model::run(const NamedTensors& inputs, const RunOptions& options) const {
  Tensors in_order(this->inputs().size());
  for (const auto& [name, input] : inputs) {
    const std::size_t position = input_position(executor_->graph(), name);
    if (in_order[position].defined()) throw invalid_argument("input {} is given twice", this->inputs()[position].name);
    in_order[position] = input;
  }
  const Tensors results = run(in_order, options);
  NamedTensors named;
  for (std::size_t i = 0; i < results.size(); ++i) {
    named[options.outputs.empty() ? outputs()[i].name : options.outputs[i]] = results[i];
  }
  return named;
}

Tensor Model::operator()(const Tensor& input, const RunOptions& options) const {
  const std::size_t count = options.outputs.empty() ? outputs().size() : options.outputs.size();
  if (count != 1) throw invalid_argument("the model gives {} outputs, expected 1: call run, or name an output", count);
  return run(Tensors{input}, options)[0];
}

std::vector<Shape> Model::prepare(const std::vector<Shape>& input_shapes, const RunOptions& options) const {
  const Backend gpu = backend();
  const Backend::Scope scope{gpu};
  if (input_shapes.size() != inputs().size()) {
    throw invalid_argument("prepare got {} shapes, expected {}", input_shapes.size(), inputs().size());
  }
  // Uploaded, so that they lie in their textures as an application's inputs will.
  Tensors zeros;
  for (const Shape& shape : input_shapes) {
    check_shape("an input", shape);
    const DType dtype = inputs()[zeros.size()].dtype;
    const auto count = static_cast<std::size_t>(shape.elements());
    zeros.push_back(dtype == DType::float32 ? gpu.tensor(shape, std::vector<float>(count))
                    : dtype == DType::int32 ? gpu.tensor(shape, std::vector<std::int32_t>(count))
                                            : gpu.zeros(shape, dtype));
  }
  const std::uint64_t seed = seed_state(gpu);
  CallContext context{options.training};
  std::vector<Shape> shapes;
  for (const Tensor& output : executor_->run(zeros, options.outputs, context)) shapes.push_back(output.shape());
  gpu.set_seed(seed);
  gpu.finish();
  return shapes;
}

void Model::reset_states() const {
  const Backend::Scope scope{backend()};
  for (const Weight& weight : executor_->graph().weights) {
    if (weight.transient) weight.variable->assign(zeros_like(*weight.variable));
  }
}

std::vector<Variable> Model::variables() const {
  return variables_where(executor_->graph(), [](const Weight&) { return true; });
}

std::vector<Variable> Model::trainable_variables() const {
  return variables_where(executor_->graph(),
                         [](const Weight& weight) { return weight.role == Weight::Role::parameter && !weight.frozen; });
}

void Model::set_trainable(bool trainable, std::string_view prefix) const {
  executor_->set_trainable(trainable, prefix);
}

Model Model::cut(const std::vector<std::string>& outputs) const {
  const Graph& graph = executor_->graph();
  const Backend::Scope scope{graph.backend};
  if (outputs.empty()) throw invalid_argument("cut got no outputs, expected at least 1");
  return Executor::make_model(graph.architecture ? graph.architecture->cut(graph, outputs) : cut_graph(graph, outputs));
}

Model Model::then(const Model& head) const {
  const Graph& graph = executor_->graph();
  const Graph& next = head.executor_->graph();
  const Backend::Scope scope{graph.backend};
  if (next.backend != graph.backend) throw invalid_argument("the head belongs to another backend");
  if (next.inputs.size() != graph.outputs.size()) {
    throw invalid_argument("the head takes {} inputs, but the model gives {}", next.inputs.size(),
                           graph.outputs.size());
  }
  return Executor::make_model(graph.architecture && next.architecture ? graph.architecture->join(graph, next)
                                                                      : join_graphs(graph, next));
}

}  // namespace fragflow
