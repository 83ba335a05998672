#include <CLI/CLI.hpp>

#include <istream>
#include <ostream>

#include "fragflow/error.h"
#include "fragflow/version.h"
#include "tools/backend_flags.h"
#include "tools/commands.h"
#include "tools/shader/command.h"

namespace fragflow::tools {
namespace {

constexpr int kFailureStatus = 1;
constexpr int kUsageStatus = 2;

/// Adds a subcommand that takes every backend option as a flag.
CLI::App& add_gpu_command(CLI::App& app, const std::string& name, const std::string& help, BackendOptions& options) {
  CLI::App& command = *app.add_subcommand(name, help);
  add_backend_flags(command, options);
  return command;
}

void add_model_flags(CLI::App& command, RunCommand& run) {
  command.add_option("model", run.model, "A .onnx, .tflite, .task or .json file, or a folder with a model.json")
      ->required();
  command.add_option("--signature", run.signature, "A signature of a TensorFlow Lite model")->type_name("KEY");
}

void add_run_flags(CLI::App& command, RunCommand& run) {
  using Range = std::array<float, 2>;
  add_model_flags(command, run);
  command.add_option("--input", run.inputs, "An image or a .npy file; repeat it for each input")
      ->type_name("[NAME=]FILE")
      ->allow_extra_args(false);
  command.add_option("--output", run.folder, "A folder for each output as .npy, and as PNG if it is an image")
      ->type_name("DIR");
  command.add_option("--node", run.nodes, "A node or layer to compute in place of the outputs; it may be repeated")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command
      .add_option_function<Range>(
          "--range", [&](const Range& range) { run.range = range; },
          "The values of black and white in the input images, unless the model says")
      ->type_name("LOW HIGH");
  command
      .add_option_function<Range>(
          "--output-range", [&](const Range& range) { run.output_range = range; },
          "The same in the output images (0 1)")
      ->type_name("LOW HIGH");
  command.add_option("--labels", run.labels, "The names of the classes, one to a line")->type_name("FILE");
  command.add_option("--top", run.top, "How many classes to print of an output that is a vector")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  command.add_flag("--half-weights", run.half_weights, "Hold the weights in 16 bits");
  command.add_flag("--profile", run.profile, "Run again, and print the time of each program");
}

void add_shader_flags(CLI::App& command, ShaderCommand& shader) {
  const auto add_list = [&](const char* flag, std::vector<std::string>& list, const char* form, const char* help) {
    command.add_option(flag, list, help)->type_name(form)->allow_extra_args(false);
  };
  command.add_option("shader", shader.shader, "A file of GLSL with a `void main()`")->required();
  add_list("--input", shader.inputs, "[NAME=]FILE",
           "A .npy file or an image, called x unless named; it may be repeated");
  add_list("--uniform", shader.uniforms, "NAME=VALUE",
           "Bind $NAME to an int (2), a float (2.0), a bool or a list (1,2)");
  add_list("--constant", shader.constants, "NAME=VALUE", "The same, compiled in");
  command.add_option("--shape", shader.shape, "The output's; by default that of --expect, or of the inputs")
      ->type_name("4,8");
  add_choice_flag(command, "--dtype", shader.dtype, kShaderOutputNames,
                  "The output's; by default that of --expect, or float32")
      ->option_text("float32|int32|bool");
  command.add_option("--iterations", shader.iterations, "The most passes through loops; by default they are counted")
      ->type_name("N");
  command.add_option("--block", shader.block, "The texels that a shader with `store` computes (1)")->type_name("N");
  command.add_option("--span", shader.span, "The width of that block (1)")->type_name("N");
  command.add_option("--output", shader.output, "Write the output as .npy or as an image")->type_name("FILE");
  CLI::Option* expect =
      command.add_option("--expect", shader.expected, "Fail unless the output matches this .npy file or image")
          ->type_name("FILE");
  command.add_option("--rtol", shader.tolerance.rtol, "The error allowed, relative to the expected value")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str()
      ->needs(expect);
  command.add_option("--atol", shader.tolerance.atol, "The absolute error allowed besides")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str()
      ->needs(expect);
  command.add_option("--diff", shader.difference_picture, "Draw a picture that is red where they differ")
      ->type_name("IMAGE")
      ->needs(expect);
  command.add_option("--range", shader.range, "The values of black and white in images (0 1)")->type_name("LOW HIGH");
  add_list("--gradient", shader.gradients, "[NAME=]FILE", "Check a shader as the gradient for that input");
  command.add_flag("--time", shader.time, "Time the shader, without checked mode");
}

void add_bench_flags(CLI::App& command, BenchCommand& bench) {
  command.add_option("--only", bench.only, "Run only the workloads with this in their name")->type_name("NAME");
  command.add_option("--batch-scale", bench.batch_scale, "Multiply each workload's batch by this")
      ->check(CLI::Range(1, 1'000'000))
      ->capture_default_str();
  command.add_option("--seconds", bench.seconds, "About how long to time each workload")
      ->check(CLI::Range(0.0, 3600.0))
      ->capture_default_str();
  CLI::Option* slices = command.add_flag("--slices", bench.slices, "Time the slices of spread runs instead")
                            ->excludes("--only", "--batch-scale", "--seconds");
  command.add_option("--model", bench.models, "A model for --slices, in place of its own; it may be repeated")
      ->type_name("FILE")
      ->allow_extra_args(false)
      ->needs(slices);
}

}  // namespace

int run_command_line(const std::vector<std::string>& arguments, std::istream& in, std::ostream& out,
                     std::ostream& err) {
  CLI::App app{"Trains and runs neural networks on OpenGL ES 3.0 GPUs.", "fragflow"};
  app.set_version_flag("--version", std::string{"fragflow "}.append(version()));
  app.require_subcommand(0, 1);
  app.allow_windows_style_options(false);  // What starts with a slash is a path.

  BackendOptions options{.on_notice = [&](std::string_view notice) { err << "fragflow: " << notice << std::endl; }};
  bool is_strict = false;
  CLI::App& batch = add_gpu_command(app, "batch", "Answer JSON requests, one a line, from standard input", options);
  batch.add_flag("--strict", is_strict, "Refuse a field or an attribute that has no meaning, instead of listing it");
  batch.callback([&] { serve_batch(Backend{options}, in, out, is_strict); });
  add_gpu_command(app, "info", "Show the devices, the driver, its limits and its tuning", options).callback([&] {
    print_info(options, out);
  });

  std::string only;
  CLI::App& ops = add_gpu_command(app, "ops", "List the kernels, and the ops that load from each format", options);
  ops.add_option("--only", only, "List only these")
      ->check(CLI::IsMember({"kernels", "onnx", "tflite", "tensorflow", "keras"}));
  ops.callback([&] { print_ops(only, out); });

  CLI::App& selftest = add_gpu_command(app, "selftest", "Check every family of programs on this driver", options);
  selftest.add_option("--only", only, "Run only the checks with this in their name")->type_name("NAME");
  selftest.callback([&] { run_selftest(options, only, out); });

  BenchCommand bench;
  CLI::App& bench_command = add_gpu_command(app, "bench", "Time common layers, beside the device's ceilings", options);
  add_bench_flags(bench_command, bench);
  bench_command.callback(
      [&] { bench.slices ? run_slices_bench(Backend{options}, bench.models, out) : run_bench(options, bench, out); });

  double tune_seconds = 100;
  CLI::App& tune = add_gpu_command(app, "tune", "Find and store the fastest tuning for this device", options);
  tune.add_option("--seconds", tune_seconds, "Try no further tuning after this long")
      ->check(CLI::Range(0.0, 3600.0))
      ->capture_default_str();
  tune.callback([&] { run_tune(options, tune_seconds, out, err); });

  RunCommand run;
  bool list_nodes = false;
  CLI::App& inspect = add_gpu_command(app, "inspect", "Show a model's inputs, outputs, ops and parameters", options);
  add_model_flags(inspect, run);
  inspect.add_flag("--nodes", list_nodes, "List every node or layer");
  inspect.callback([&] { inspect_model(Backend{options}, run, list_nodes, out); });
  CLI::App& run_command = add_gpu_command(app, "run", "Run a model on images or arrays", options);
  add_run_flags(run_command, run);
  run_command.callback([&] { run_model(Backend{options}, run, out); });

  ShaderCommand shader;
  CLI::App& shader_command = add_gpu_command(app, "shader", "Run and test a file of GLSL, in checked mode", options);
  add_shader_flags(shader_command, shader);
  shader_command.callback([&] { run_shader(options, shader, out); });

  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
    if (app.get_subcommands().empty()) {
      err << app.help();
      return kUsageStatus;
    }
    if (out.flush()) return 0;
    err << "fragflow: cannot write to standard output\n";
  } catch (const CLI::ParseError& error) {
    return app.exit(error, out, err) == 0 ? 0 : kUsageStatus;
  } catch (const std::bad_alloc&) {
    err << "fragflow: out of host memory\n";
  } catch (const std::exception& error) {
    err << "fragflow: " << error.what() << '\n';
  }
  return kFailureStatus;
}

}  // namespace fragflow::tools
