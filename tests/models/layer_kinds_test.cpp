#include "tests/models/layer_kinds.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <variant>

#include "runtime/files/file.h"
#include "runtime/formats/keras/layers/table.h"

namespace fragflow::test::layer_kinds {
namespace {

Layer layer_of(const Spec& spec) {
  std::vector<Layer> inner;
  for (const Spec& part : spec.inner) inner.push_back(layer_of(part));
  return Layer{spec.kind, spec.settings, inner};
}

std::string spec_text(const Spec& spec) {
  std::string text = spec.kind + '(';
  for (const auto& [key, setting] : spec.settings) {
    const auto print = [](const auto& value) {
      if constexpr (std::is_same_v<decltype(value), const std::vector<double>&>) {
        return fmt::format("[{}]", fmt::join(value, ","));
      } else {
        return fmt::format("{}", value);
      }
    };
    text += fmt::format(" {}={}", key, std::visit(print, setting.value()));
  }
  for (const Spec& part : spec.inner) text += ' ' + spec_text(part);
  return text + " )";
}

Shape with_unknown_axes(Shape shape, const std::vector<int>& axes) {
  shape[0] = -1;
  for (const int axis : axes) shape[axis] = -1;
  return shape;
}

Model model_of(const Row& row) {
  std::vector<Symbol> inputs;
  std::vector<Symbol> operands;
  for (int i = 0; i < std::ssize(row.inputs); ++i) {
    const Shape shape = with_unknown_axes(row.inputs[i].shape, i == 0 ? row.open_input : std::vector<int>{});
    inputs.emplace_back(TensorSpec{fmt::format("x{}", i), row.dtype, shape});
    operands.push_back(i < row.masked_inputs ? Layer{"Masking"}(inputs[i]) : inputs[i]);
  }
  Spec named = row.layer;
  named.settings.emplace("name", "y");
  const Symbol y = layer_of(named)(operands);
  std::vector<Symbol> outputs{row.is_averaged ? Layer{"GlobalAveragePooling1D"}(y) : y};
  for (int i = 1; i < std::ssize(row.outputs); ++i) outputs.push_back(y.output(i));
  const Model model = functional(gpu(), inputs, outputs);

  CHECK(model.variables().size() == row.weights.size());
  for (const Variable& weight : model.variables()) {
    const auto given = row.weights.find(weight.name().substr(2));
    CAPTURE(weight.name());
    CHECK(given != row.weights.end());
    if (given == row.weights.end()) continue;
    CHECK(weight.value().shape() == given->second.shape);
    weight.assign(uploaded(given->second));
  }
  return model;
}

void check_declared_shapes(const Model& model, const Row& row) {
  std::vector<Shape> declared;
  std::vector<Shape> expected;
  for (const TensorSpec& output : model.outputs()) declared.push_back(output.shape.value());
  for (const Array& output : row.outputs) {
    expected.push_back(with_unknown_axes(output.shape, expected.empty() ? row.open_output : std::vector<int>{}));
  }
  CHECK(declared == expected);
}

std::vector<std::string> output_names_of(const Model& model) {
  std::vector<std::string> names;
  for (const TensorSpec& output : model.outputs()) names.push_back(output.name);
  return names;
}

void check_values(const Model& model, const std::vector<std::string>& outputs, const Row& row) {
  NamedTensors inputs;
  for (const Array& input : row.inputs) inputs.emplace(fmt::format("x{}", inputs.size()), uploaded(input, row.dtype));
  const NamedTensors results = model.run(inputs, {.training = row.training, .outputs = outputs});
  for (std::size_t i = 0; i < outputs.size(); ++i) CHECK(matches(results.at(outputs[i]), row.outputs[i]));
}

Model check_built_row(const Row& row) {
  const Model model = model_of(row);
  check_declared_shapes(model, row);
  check_values(model, output_names_of(model), row);
  return model;
}

void check_row(const Row& row) {
  const Model built = check_built_row(row);
  const std::vector<std::string> outputs = output_names_of(built);
  const TemporaryFolder folder;
  built.save(folder.path());
  INFO("after saving and loading");
  const Model loaded = Model::load(gpu(), folder.path());
  check_declared_shapes(loaded, row);
  check_values(loaded, outputs, row);

  // Layers that TensorFlow.js lacks are saved beside a graph, which is all that it reads.
  std::string text = read_file(folder / "model.json");
  const std::size_t layers = text.find("fragflowLayers");
  if (layers == std::string::npos || row.training) return;
  INFO("as the saved graph");
  write_file(folder / "model.json", text.insert(layers, "other_"));
  const Model graph = Model::load(gpu(), folder.path());
  CHECK(graph.format() == ModelFormat::graph);
  check_values(graph, outputs, row);
}

Array with_last_axis_at(const Array& x, int axis) {
  std::vector<int> dims = x.shape.dims();
  std::rotate(dims.begin() + axis, dims.end() - 1, dims.end());
  return picked(x, dims, [&](Index& at) { std::rotate(at.begin() + axis, at.begin() + axis + 1, at.end()); });
}

void collect_kinds(const Spec& spec, std::set<std::string>& kinds) {
  kinds.insert(spec.kind);
  for (const Spec& part : spec.inner) collect_kinds(part, kinds);
}

}  // namespace

Array array_of(const Shape& shape, const std::vector<double>& values) {
  Array x{shape};
  REQUIRE(values.size() == x.values.size());
  x.values = values;
  return x;
}

Array counting(const Shape& shape) {
  Array x{shape};
  std::iota(x.values.begin(), x.values.end(), 1);
  return x;
}

Array scattered(const Shape& shape, int seed) {
  return mapped(counting(shape), [&](double i) { return std::sin(i * i + 7 * seed); });
}

Array mapped(Array x, const std::function<double(double)>& function) {
  for (double& value : x.values) value = function(value);
  return x;
}

Array picked(const Array& x, const Shape& shape, const std::function<void(Index&)>& change) {
  return moved(uploaded(x), shape, 0, [&](Index at) {
    change(at);
    return at;
  });
}

Tensor uploaded(const Array& x, DType dtype) {
  if (dtype == DType::int32) return gpu().tensor(x.shape, std::vector<int>(x.values.begin(), x.values.end()));
  return gpu().tensor(x.shape, std::vector<float>(x.values.begin(), x.values.end()));
}

Row Row::open(const std::vector<int>& input_axes, const std::vector<int>& output_axes) const {
  Row row = *this;
  row.open_input = input_axes;
  row.open_output = output_axes;
  return row;
}

Row Row::channels_first(int axis) const {
  Row row = *this;
  row.layer.settings.emplace("data_format", "channels_first");
  row.inputs[0] = with_last_axis_at(inputs[0], axis);
  row.outputs[0] = with_last_axis_at(outputs[0], axis);
  for (int& unknown : row.open_input) unknown += unknown >= axis ? 1 : 0;
  for (int& unknown : row.open_output) unknown += unknown >= axis ? 1 : 0;
  return row;
}

Row Row::masked(bool all_inputs) const {
  Row row = *this;
  row.masked_inputs = all_inputs ? static_cast<int>(inputs.size()) : 1;
  return row;
}

Row Row::keeping(const std::vector<int>& steps, bool all_inputs) const {
  Row row = masked(all_inputs).open({}, {});
  row.is_averaged = true;
  Array mean{Shape{outputs[0].shape[0], outputs[0].shape[2]}};
  for_each_index(mean.shape, [&](const Index& at) {
    for (const int step : steps) mean[at] += outputs[0][{at[0], step, at[1]}] / static_cast<double>(steps.size());
  });
  row.outputs = {mean};
  return row;
}

Row Row::in_training() const {
  Row row = *this;
  row.training = true;
  return row;
}

Row Row::with_int_inputs() const {
  Row row = *this;
  row.dtype = DType::int32;
  return row;
}

void check_rows(const Rows& rows) {
  for (const Row& row : rows) {
    INFO(fmt::format("{} on {}", spec_text(row.layer), row.inputs[0].shape));
    CAPTURE(row.masked_inputs, row.is_averaged, row.training);
    if (!row.open_input.empty()) CHECK_NOTHROW(check_built_row(row.open({}, {})));
    CAPTURE(row.open_input);
    CHECK_NOTHROW(check_row(row));
  }
}

TEST_CASE("every kind of layer has a row in the table", "[model][layer-kinds]") {
  // Only files have these, so the other files of this folder test them.
  std::set<std::string> covered{"Constant", "Operation", "TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer"};
  for (const auto rows :
       {attention_rows, augmentation_rows, core_rows, merging_rows, shaping_rows, window_rows, recurrent_rows}) {
    for (const Row& row : rows()) collect_kinds(row.layer, covered);
  }
  std::vector<std::string> missing;
  for (const auto& [kind, definition] : layer_table()) {
    if (!covered.contains(kind)) missing.push_back(kind);
  }
  CAPTURE(missing);
  CHECK(missing.empty());
}

}  // namespace fragflow::test::layer_kinds
