#include "samples/common/progress_bar.h"

#include <fmt/core.h>

#include <cstdio>
#include <utility>

#include "platform/streams.h"

namespace samples {

ProgressBar::ProgressBar(std::int64_t steps, int batch_size, std::string items, std::int64_t first_step)
    : steps_{steps},
      batch_size_{batch_size},
      items_{std::move(items)},
      first_step_{first_step},
      step_{first_step},
      is_terminal_{fragflow::platform::is_terminal(stdout)} {}

void ProgressBar::step(const fragflow::Tensor& loss) {
  constexpr int kWidth = 20;
  const bool is_last = ++step_ >= steps_;
  if (!is_last && Clock::now() - last_drawn_ < std::chrono::milliseconds{is_terminal_ ? 250 : 5000}) return;

  const float value = loss.item();
  last_drawn_ = Clock::now();
  const double seconds = std::chrono::duration<double>{last_drawn_ - start_}.count();
  const std::string line = fmt::format(
      "[{:<{}}] {}/{}  loss {:<8.3g} {:.0f} {}/s  {:.0f} s", std::string(kWidth * step_ / steps_, '#'), kWidth, step_,
      steps_, value, static_cast<double>((step_ - first_step_) * batch_size_) / seconds, items_, seconds);
  if (is_terminal_) {
    fmt::print("\r{}\x1b[K{}", line, is_last ? "\n" : "");
  } else {
    fmt::print("{}\n", line);
  }
  std::fflush(stdout);
}

}  // namespace samples
