#include <algorithm>
#include <chrono>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "fragflow/fragflow.h"
#include "runtime/backend/engine.h"
#include "tests/support/faulty_driver.h"
#include "tests/support/support.h"

// Drivers that refuse or skip a shader, and kernels that kill a long draw.

namespace fragflow::test {
namespace {

bool has_part(std::string_view source, std::string_view part) { return source.find(part) != std::string_view::npos; }

/// Whether it is a convolution with a block of more than two.
bool is_large_conv(std::string_view source) {
  return has_part(source, "// Conv2DProgram") && (has_part(source, "BLOCK 4") || has_part(source, "BLOCK 8"));
}

struct WeakGpu {
  explicit WeakGpu(const char* row = "nvidia", Stage stage = Stage::fragment)
      : backend{[&] {
          BackendOptions chosen = driver.adopting();
          chosen.checked = false;
          chosen.tuning = row;
          chosen.stage = has_compute() ? stage : Stage::fragment;
          chosen.on_notice = [this](std::string_view notice) { notices.append(notice).push_back('\n'); };
          return chosen;
        }()} {}

  Tuning& tuning() const { return Engine::of(backend).tuning; }

  CheckResult convolves(int side = 16) const {
    const auto filled = [&](const Shape& shape) {
      return backend.tensor(shape, std::vector<float>(shape.elements(), 1));
    };
    return matches(conv2d(filled({1, side + 2, side + 2, 8}), filled({3, 3, 8, 8})), Array{{1, side, side, 8}, 72});
  }

  HostContext host;
  FaultyDriver driver{host};
  std::string notices;
  Backend backend;
};

}  // namespace

TEST_CASE("a shader that does not compile, or is not run, gives way to one with a smaller block", "[weak gpus]") {
  WeakGpu gpu{"nvidia", GENERATE(Stage::fragment, Stage::compute)};
  (GENERATE(true, false) ? gpu.driver.refuses : gpu.driver.skips) = is_large_conv;
  const Tuning before = gpu.tuning();
  CHECK(gpu.convolves());
  CHECK(has_part(gpu.notices, "Conv2DProgram"));
  CHECK(gpu.tuning() == before);

  gpu.driver.sources.clear();
  gpu.notices.clear();
  CHECK(gpu.convolves());
  CHECK(gpu.driver.sources.empty());
  CHECK(gpu.notices.empty());
}

TEST_CASE("a shader that is not run at any size is a device error, and the backend stays usable", "[weak gpus]") {
  WeakGpu gpu;
  gpu.driver.skips = [](std::string_view source) {
    return has_part(source, "// Conv2DProgram") || has_part(source, "// Mine");
  };
  CHECK(refuses([&] { gpu.convolves(); }, {"Conv2D", "Conv2DProgram links, but is not run"}, ErrorCode::device));
  CHECK((gpu.backend.scalar(2.0F) * gpu.backend.scalar(3.5F)).item() == 7);
  const GPGPUProgram mine{{.name = "Mine", .output = {{2}}, .user_code = "void main() { set_output(1.0); }"}};
  CHECK(refuses([&] { gpu.backend.run(mine, {}); }, {"Mine links, but is not run"}, ErrorCode::device));
}

TEST_CASE("a result that equals the mark of a first draw is not taken for none", "[weak gpus]") {
  const WeakGpu gpu;
  CHECK(matches(gpu.backend.full({8}, -13'440), Array{{8}, -13'440}));
  CHECK(gpu.notices.empty());
}

TEST_CASE("a driver that draws nothing at all is named in a notice", "[weak gpus]") {
  WeakGpu gpu;
  gpu.driver.skips = [](std::string_view) { return true; };
  CHECK(!gpu.convolves());
  CHECK(has_part(gpu.notices, "draws nothing at all"));
}

TEST_CASE("a long draw is cut into pieces, which leave no gap", "[weak gpus][limits]") {
  WeakGpu gpu{"nvidia", GENERATE(Stage::fragment, Stage::compute)};
  gpu.tuning().work_per_submission = GENERATE(1000, 40);
  std::vector<double> expected(10'001);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(matches(gpu.backend.arange(0, 10'001, 1, DType::int32), {10'001}, expected));
  CHECK(gpu.driver.calls["draw"] >= 4);
}

TEST_CASE("a draw's work counts its unrolled taps", "[weak gpus][limits]") {
  WeakGpu gpu;
  gpu.tuning().products.taps = GENERATE(1, 3);
  gpu.tuning().work_per_submission = 10'000;
  CHECK(gpu.convolves());
  gpu.driver.calls.clear();
  CHECK(gpu.convolves());
  constexpr int kTexelMultiplyAdds = 16 * 16 * 2 * 72;
  CHECK(gpu.driver.calls["draw"] * 10'000 >= kTexelMultiplyAdds);
}

TEST_CASE("a draw that a silent watchdog kills is drawn again in smaller pieces, or is an error", "[weak gpus]") {
  WeakGpu gpu{"videocore"};
  constexpr int kWatchdogMs = 400;
  gpu.tuning().silent_watchdog_ms = kWatchdogMs;
  gpu.tuning().work_per_submission = 100'000;
  gpu.tuning().checks_first_draw = false;
  // The kernel kills any draw of more fragments than this, and the GPU is gone for that long.
  int most_fragments = 100;
  bool is_hung = false;
  gpu.driver.skips = [&](std::string_view) {
    GLint box[4] = {};
    gpu.host.gl().GetIntegerv(GL_SCISSOR_BOX, box);
    return is_hung = box[2] * box[3] > most_fragments;
  };
  gpu.driver.on_finish = [&] {
    if (std::exchange(is_hung, false)) std::this_thread::sleep_for(std::chrono::milliseconds{kWatchdogMs});
  };
  CHECK(gpu.convolves());
  CHECK(gpu.tuning().work_per_submission < 100'000);

  most_fragments = 0;
  CHECK(refuses([&] { gpu.convolves(); }, {"Conv2D", "400 ms", "watchdog"}, ErrorCode::device));
}

}  // namespace fragflow::test
