#include "runtime/training/epoch_progress.h"

#include <fmt/format.h>

#include <algorithm>
#include <iostream>

#include "platform/streams.h"

namespace fragflow {
namespace {

bool is_terminal_stream(const std::ostream* out) {
  if (out == &std::cout) return platform::is_terminal(stdout);
  return (out == &std::cerr || out == &std::clog) && platform::is_terminal(stderr);
}

}  // namespace

EpochProgress::EpochProgress(std::ostream* out, std::string title, int examples)
    : out_{out}, is_terminal_{is_terminal_stream(out)}, title_{std::move(title)}, examples_{examples} {}

bool EpochProgress::is_due() const {
  return out_ != nullptr && Clock::now() - shown_ > std::chrono::milliseconds{is_terminal_ ? 500 : 30'000};
}

void EpochProgress::show(int done, const Scores& scores) {
  if (out_ == nullptr) return;
  const std::string line = describe(done, scores);
  width_ = std::max(width_, line.size());
  if (is_terminal_) {
    *out_ << fmt::format("\r{:{}}", line, width_) << std::flush;
  } else if (done < examples_) {
    *out_ << line << std::endl;
  }
}

void EpochProgress::finish(const Scores& scores) {
  show(examples_, scores);
  if (out_ != nullptr) *out_ << (is_terminal_ ? "" : describe(examples_, scores)) << std::endl;
}

std::string EpochProgress::describe(int done, const Scores& scores) {
  constexpr int kCells = 20;
  shown_ = Clock::now();
  if (done > done_) rate_ = done / std::chrono::duration<double>{shown_ - start_}.count();
  done_ = done;
  const std::string bar(std::int64_t{done} * kCells / examples_, '=');
  std::string line = fmt::format("{} [{:{}}] {}/{}  {:.0f}/s", title_, bar, kCells, done, examples_, rate_);
  for (const auto& [name, value] : scores) line += fmt::format("  {} {:.4f}", name, value);
  return line;
}

}  // namespace fragflow
