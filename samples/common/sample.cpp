#include "samples/common/sample.h"

#include <iostream>

#include "platform/streams.h"
#include "tools/backend_flags.h"

namespace samples {
namespace {

void add_flag(CLI::App& app, const Flag& flag) {
  if (bool* const* is_set = std::get_if<bool*>(&flag.value)) {
    app.add_flag(flag.name, **is_set, flag.help);
    return;
  }
  const auto add_option = [&](auto* value) { return app.add_option(flag.name, *value, flag.help); };
  CLI::Option* option = std::visit(add_option, flag.value)->capture_default_str();
  if (std::holds_alternative<int*>(flag.value)) {
    option->check(CLI::Range{1, std::numeric_limits<int>::max()}.description(""));
  }
}

}  // namespace

int run_sample(int argc, char** argv, const std::string& description, const std::vector<Flag>& flags,
               const std::function<void(const Setup&)>& sample) {
  fragflow::platform::prepare_standard_streams();
  const fragflow::FilePath program = argv[0];
  Setup setup{.output = program.parent_path() / "output" / program.stem()};
  CLI::App app{description, program.stem().string()};
  for (const Flag& flag : flags) add_flag(app, flag);
  app.add_option("--output", setup.output, "The folder for the sample's files")->option_text("DIR");
  fragflow::tools::add_backend_flags(app, setup.backend);
  try {
    app.parse(argc, argv);
    sample(setup);
    return 0;
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    std::cerr << app.get_name() << ": " << error.what() << '\n';
    return 1;
  }
}

}  // namespace samples
