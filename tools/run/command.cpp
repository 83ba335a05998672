#include <algorithm>
#include <cctype>
#include <ostream>
#include <set>

#include "base/errors.h"
#include "base/paths.h"
#include "fragflow/io.h"
#include "fragflow/shaping.h"
#include "tools/pictures.h"
#include "tools/run/classes.h"
#include "tools/run/inputs.h"

namespace fragflow::tools {
namespace {

/// An output's name comes from the model's file, so only its letters and digits reach a path.
std::string output_file_stem(std::string name, std::set<std::string>& taken) {
  constexpr std::size_t kLongest = 120;
  std::replace_if(
      name.begin(), name.end(), [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; }, '_');
  name.resize(std::clamp<std::size_t>(name.size(), 1, kLongest), '_');
  while (!taken.insert(name).second) name += fmt::format("_{}", taken.size());
  return name;
}

/// The output as `[height, width, channels]`, if it is a batch of one picture.
Tensor as_picture(const Tensor& output) {
  constexpr int kLeastSide = 4;
  if (output.rank() != 4 || output.shape()[0] != 1 || output.dtype() != DType::float32) return {};
  Tensor picture = squeeze(output, {0});
  if (has_channels_first(picture.shape())) picture = transpose(picture, {1, 2, 0});
  const Shape& shape = picture.shape();
  return is_channel_count(shape[2]) && std::min(shape[0], shape[1]) >= kLeastSide ? picture : Tensor{};
}

Model load_named_model(const Backend& backend, const RunCommand& command) {
  const Model model = Model::load(backend, command.model);
  if (command.half_weights) {
    model.set_trainable(false);
    model.use_half_weights();
  }
  return command.signature ? model.signature(*command.signature) : model;
}

void print_profile(const std::vector<ProgramTime>& programs, std::ostream& out) {
  ProgramTime total{"total"};
  const auto print = [&](const ProgramTime& row) {
    const std::string names = row.layer.empty() ? row.name : fmt::format("{:<36}  {}", row.name, row.layer);
    out << fmt::format("{:>10.3f} {:>6}  {}\n", row.milliseconds, row.draws, names);
  };
  out << fmt::format("{:>10} {:>6}  {:<36}  layer\n", "ms", "draws", "program");
  for (const ProgramTime& program : programs) {
    print(program);
    total.milliseconds += program.milliseconds;
    total.draws += program.draws;
  }
  print(total);
}

}  // namespace

void inspect_model(const Backend& backend, const RunCommand& command, bool list_nodes, std::ostream& out) {
  const Model model = load_named_model(backend, command);
  out << model.summary();
  if (!list_nodes) return;
  out << "Nodes:\n";
  for (const std::string& name : model.nodes()) out << "  " << name << '\n';
}

void run_model(const Backend& backend, const RunCommand& command, std::ostream& out) {
  const Model model = load_named_model(backend, command);
  const NamedTensors inputs = load_model_inputs(model, command);
  const RunOptions options{.outputs = command.nodes};
  const auto [black, white] = command.output_range.value_or(std::array{0.0F, 1.0F});
  std::set<std::string> stems;
  const NamedTensors outputs = model.run(inputs, options);
  const ClassPrinter classes{model, outputs, command.labels};
  for (const auto& [name, output] : outputs) {
    out << fmt::format("{}: {} {}\n", name, output.dtype(), output.shape());
    if (command.top > 0) classes.print(name, output, command.top, out);
    if (command.folder.empty()) continue;
    const std::string stem = to_utf8(command.folder / output_file_stem(name, stems));
    save_npy(stem + ".npy", output);
    out << "  wrote " << stem << ".npy\n";
    if (const Tensor picture = as_picture(output); picture.defined()) {
      save_image(stem + ".png", picture, {black, white});
      out << "  wrote " << stem << ".png\n";
    }
  }
  if (command.profile) print_profile(backend.profile([&] { model.run(inputs, options); }), out);
}

}  // namespace fragflow::tools
