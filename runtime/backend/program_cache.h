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
    std::shared_ptr<gl::Program> program{};
    bool computes = false;
    bool has_loops = false;
    bool is_linked = false;
    /// Whether a draw has yet to show that the driver runs it.
    bool is_untried = false;
    /// If not empty, why the driver cannot use it.
    std::string refusal{};
    /// Whether a notice has named the refusal.
    bool was_reported = false;
    /// Its source, until that is dumped.
    std::string text{};
  };

  /// With a folder, it writes each shader's source there.
  ProgramCache(gl::Context& context, std::filesystem::path dump_folder);

  /// Finds a plan's program, or starts to compile it. Needs a scope. The entry stays valid until it is
  /// forgotten, or `kCapacity` others have been used.
  Entry& find_or_start(const glsl::Plan& plan);
  bool holds(const glsl::Plan& plan);
  /// Waits for an entry that is not linked yet. If it does not compile, it gets a `refusal`.
  void finish(Entry& entry, const ProgramSpec& spec);
  /// Drops the entries with a `refusal`. When one ends in an error, its cause may pass, so a later call tries again.
  void forget_refusals();

  /// The application's own program, while that runs. If any other does not compile, the driver is at fault.
  const ProgramSpec* users_program = nullptr;

  /// Fills in the figures on programs.
  void report(Statistics& statistics) const;

 private:
  void forget(const Entry& entry);
  Entry start(const glsl::Plan& plan);
  void dump(const ProgramSpec& spec, const Entry& entry) const;

  gl::Context& context_;
  const std::filesystem::path dump_folder_;
  /// Most recently used first.
  std::list<Entry> entries_;
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
  std::string key_;
  std::int64_t compiled_ = 0;
};

}  // namespace fragflow
