#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include "runtime/executor/executor.h"
#include "runtime/files/file.h"
#include "runtime/formats/tfjs/graph_def.h"
#include "runtime/graph/tracer.h"
#include "tests/support/support.h"
#include "tests/support/traced.h"

namespace fragflow::test {

/// A graph of TensorFlow's ops that is built one by one.
struct TestGraph : GraphDef {
  explicit TestGraph(const Backend& backend = gpu()) : parts{backend} {}

  Edge add(const std::string& op, Edges inputs, Attrs attrs = {}) {
    main.nodes.push_back({fmt::format("{}_{}", op, main.nodes.size()), op, std::move(inputs), std::move(attrs)});
    return {static_cast<int>(main.nodes.size()) - 1};
  }
  Edge named(const std::string& name, Edge edge) {
    main.nodes[edge.node].name = name;
    return edge;
  }
  Edge input(const TensorSpec& spec) {
    parts.inputs.push_back(spec);
    return {main.arguments.emplace_back(named(spec.name, add("Placeholder", {})).node)};
  }
  Edge constant(HostTensor value) {
    const Edge edge = add("Const", {});
    main.nodes.back().constant = host_tensor(std::move(value), parts.backend);
    return edge;
  }

  Edge floats(const std::string& name = "x") { return input({name}); }
  Edge ints(const std::string& name) { return input({name, DType::int32}); }
  Edge scalar(float value) { return constant(HostTensor::scalar(value)); }
  Edge scalar(int value) { return constant(HostTensor::scalar(value)); }
  Edge list(std::vector<int> values) { return constant(HostTensor::list(std::move(values))); }
  Edge pairs(const std::vector<int>& values) {
    return constant({DType::int32, {static_cast<int>(values.size()) / 2, 2}, {}, values});
  }
  Edge weight(const Tensor& value) {
    const std::string name = fmt::format("w{}", parts.weights.size());
    const Edge edge = named(name, add("Const", {}));
    main.nodes.back().weight = static_cast<int>(parts.weights.size());
    parts.weights.push_back({name, Variable{value, name}, Weight::Role::parameter});
    return edge;
  }

  Model model(const Edges& results) {
    main.results = results;
    ModelGraph model = parts;
    for (std::size_t i = 0; i < results.size(); ++i) model.outputs.push_back({fmt::format("y{}", i)});
    lower_graph_def(*this, model);
    return Executor::make_model(std::move(model));
  }

  ModelGraph parts;
};

/// A model of fragflow's own ops, from an input x of this shape to an output y.
inline Model traced_model(const Shape& shape, std::vector<Weight> weights,
                          const std::function<Tensor(const Tensor&, Tracer&)>& function) {
  ModelGraph model{.backend = gpu(), .weights = std::move(weights), .inputs = {{"x"}}, .outputs = {{"y"}}};
  {
    Tracer tracer{{gpu()}};
    model.graph = tracer.finish({function(tracer.argument(TensorType{DType::float32, shape}), tracer)});
  }
  model.names = {{"x", {model.graph.arguments[0]}}, {"y", model.graph.results[0]}};
  return Executor::make_model(std::move(model));
}

/// A model as text, written without the library's help.
struct ModelText {
  /// `inputs` and `attrs` are what stands inside their brackets.
  static std::string node(std::string_view name, std::string_view op, std::string_view inputs = "",
                          std::string_view attrs = "") {
    return fmt::format(R"({{"name":"{}","op":"{}","input":[{}],"attr":{{{}}}}})", name, op, inputs, attrs);
  }

  static std::string joined(const std::vector<std::string>& items) {
    std::string text;
    for (const std::string& item : items) text += (text.empty() ? "" : ",\n") + item;
    return text;
  }

  void add(std::string_view name, std::string_view op, std::string_view inputs = "", std::string_view attrs = "") {
    nodes.push_back(node(name, op, inputs, attrs));
  }

  /// An entry of the manifest. `description` is its fields after the name.
  template <typename T>
  void store(std::string_view name, std::string_view description, const std::vector<T>& values) {
    weights.push_back(fmt::format(R"({{"name":"{}",{}}})", name, description));
    shard.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T));
  }

  template <typename T>
  void constant(std::string_view name, const Shape& shape, const std::vector<T>& values) {
    add(name, "Const");
    store(name, fmt::format(R"("shape":{},"dtype":"{}")", shape, std::is_same_v<T, float> ? "float32" : "int32"),
          values);
  }

  std::string json() const {
    const std::string graph =
        fmt::format(R"({{"node":[{}],"library":{{"function":[{}]}}}})", joined(nodes), joined(functions));
    return fmt::format(R"({{{}"modelTopology":{},"weightsManifest":[{{"paths":[{}],"weights":[{}]}}]}})", fields,
                       topology.empty() ? graph : topology, paths, joined(weights));
  }

  Model load(const Backend& backend = gpu()) const {
    return Model::load(backend, json(), {{"weights.bin", std::as_bytes(std::span{shard})}});
  }

  std::filesystem::path write(const std::filesystem::path& folder) const {
    write_file(folder / "model.json", json());
    write_file(folder / "weights.bin", shard);
    return folder / "model.json";
  }

  std::vector<std::string> nodes;
  std::vector<std::string> functions;
  /// If set, it takes the place of the nodes and functions.
  std::string topology;
  std::vector<std::string> weights;
  std::string paths = R"("weights.bin")";
  /// Further members of the document, each with its comma.
  std::string fields;
  std::string shard;
};

/// `y = relu(x w + b)` for x of `[n, 2]`, with w = [[1, 2, 3], [4, 5, 6]] and b = [0.5, -20, 1].
inline ModelText dense_model_text() {
  ModelText text;
  text.add("x", "Placeholder", "",
           R"("dtype":{"type":"DT_FLOAT"},"shape":{"shape":{"dim":[{"size":"-1"},{"size":"2"}]}})");
  text.constant<float>("w", {2, 3}, {1, 2, 3, 4, 5, 6});
  text.constant<float>("b", {3}, {0.5F, -20, 1});
  text.add("y", "_FusedMatMul", R"("x","w","b")",
           R"("num_args":{"i":"1"},"fused_ops":{"list":{"s":["Qmlhc0FkZA==","UmVsdQ=="]}})");
  return text;
}

inline CheckResult runs_as_dense_model(const Model& model) {
  return matches(model(model.backend().tensor({1, 2}, {1.0F, 2.0F})), {1, 3}, {9.5, 0, 16});
}

inline CheckResult file_is_refused(const ModelText& text, std::vector<std::string> fragments,
                                   ErrorCode code = ErrorCode::invalid_argument) {
  const TemporaryFolder folder;
  const std::filesystem::path path = text.write(folder / "model");
  write_file(folder / "outside.bin", text.shard);
  fragments.push_back(path.string());
  return refuses([&] { Model::load(gpu(), path); }, fragments, code);
}

/// What `work` adds to the backend's counts.
inline Statistics work_done_by(const std::function<void()>& work, const Backend& backend = gpu()) {
  const Statistics before = backend.statistics();
  work();
  const Statistics after = backend.statistics();
  return {.programs_compiled = after.programs_compiled - before.programs_compiled,
          .draws = after.draws - before.draws,
          .uploads = after.uploads - before.uploads,
          .readbacks = after.readbacks - before.readbacks};
}

}  // namespace fragflow::test
