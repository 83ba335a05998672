#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "fragflow/backend.h"
#include "fragflow/model.h"

namespace fragflow::tools {

/// A shader from a file or a string, for those who write no `ProgramSpec`: the command, and Python.
class UserShader {
 public:
  /// `saved` is its text, as `user_code_of` takes it. One that calls `store` and not `set_output` has a block of 1.
  UserShader(std::string name, std::string_view saved);

  /// Whether its code has this word or `$name`.
  bool says(std::string_view word) const;
  /// Without this, checked mode counts its loops, and elsewhere it may use the whole budget.
  void declare_iterations(std::int64_t iterations);

  Tensor run(const Backend& backend, const NamedTensors& inputs);

  /// The caller sets the output and the parameters.
  ProgramSpec spec;

 private:
  bool has_undeclared_loops_ = false;
};

}  // namespace fragflow::tools
