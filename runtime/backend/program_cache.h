#pragma once

#include <cstdint>
#include <filesystem>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

#include "fragflow/backend.h"
#include "gl/context.h"
#include "glsl/plan.h"

namespace fragflow {

/// Linked programs by what they were made from. It drops the least recently used beyond `kCapacity`.
class ProgramCache {
 public:
  static constexpr std::size_t kCapacity = 512;

  struct Entry {
    std::string key;
    std::shared_ptr<gl::Program> program;
    bool has_loops = false;
  };

  /// With a folder, it writes each shader's source there.
  ProgramCache(gl::Context& context, std::filesystem::path dump_folder);

  /// Needs a scope. The entry lasts until the next call.
  const Entry& find_or_compile(const glsl::Plan& plan);

  /// The application's own program, while that runs. If any other does not compile, the driver is at fault.
  const ProgramSpec* users_program = nullptr;

  /// Fills in the figures on programs.
  void report(Statistics& statistics) const;

 private:
  Entry compile(const glsl::Plan& plan);
  void dump(std::string_view name, const std::string& text) const;

  gl::Context& context_;
  const std::filesystem::path dump_folder_;
  /// Most recently used first.
  std::list<Entry> entries_;
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
  std::string key_;
  std::int64_t compiled_ = 0;
};

}  // namespace fragflow
