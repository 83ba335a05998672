#include <cmath>
#include <cstdlib>

#include "fragflow/fragflow.h"
#include "tests/support/faulty_driver.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

TEST_CASE("a device is chosen by index or by name", "[gl][devices]") {
  BackendOptions chosen = options();
  const std::vector<DeviceInfo> devices = list_devices(chosen.egl_library);
  REQUIRE_FALSE(devices.empty());
  CHECK(std::is_partitioned(devices.begin(), devices.end(),
                            [](const DeviceInfo& device) { return !device.is_software; }));
  for (std::size_t n = 0; n < devices.size(); ++n) {
    std::string shouted = devices[n].renderer.substr(1);
    for (char& letter : shouted) letter = static_cast<char>(std::toupper(letter));
    for (const std::string& name : {std::to_string(n), shouted}) {
      chosen.device = name;
      CHECK(Backend{chosen}.device().renderer == devices[n].renderer);
    }
  }
  for (const std::string& name : {std::to_string(devices.size()), std::string{"abacus"}}) {
    chosen.device = name;
    CHECK(refuses([&] { Backend{chosen}; }, {'"' + name + '"', "0: " + devices[0].renderer}));
  }
}

TEST_CASE("a software driver is announced, unless it was asked for", "[gl][devices]") {
  std::vector<std::string> notices;
  BackendOptions listening{.egl_library = options().egl_library,
                           .on_notice = [&](auto line) { notices.emplace_back(line); }};
  const bool is_software = Backend{listening}.device().is_software;
  listening.device = "0";
  const Backend chosen{listening};
  REQUIRE(notices.size() == static_cast<std::size_t>(is_software));
  if (is_software) CHECK_THAT(notices[0], Catch::Contains("software"));
}

TEST_CASE("limits that no tensor could be stored under are refused, and the smallest others work", "[gl][devices]") {
  for (const int side : {-1, 3}) {
    CHECK(refuses([&] { Backend{{.max_texture_size = side}}; }, {"max_texture_size is " + std::to_string(side), "4"}));
  }
  CHECK(refuses([] { Backend{{.max_draw_buffers = -1}}; }, {"max_draw_buffers is -1"}));
  CHECK(refuses([] { Backend{{.memory_limit = -1}}; }, {"memory_limit is -1"}));

  BackendOptions smallest = options();
  smallest.max_texture_size = 4;
  const Tensor x = random_floats({9, 50}, 1, -1, 1, Backend{smallest});
  CHECK(matches(x * 1, Array{random_floats({9, 50}, 1)}));
}

TEST_CASE("a missing EGL library is named", "[gl][devices]") {
  CHECK(refuses([] { Backend{{.egl_library = "/no/libEGL.so"}}; }, {"/no/libEGL.so"}, ErrorCode::device));
}

/// Checks what half precision promises: 16 bits in a tensor, and 32 in sums, variables and the optimizer.
void check_half_precision(const Backend& backend) {
  REQUIRE(backend.device().precision == Precision::half);
  const float third = backend.scalar(1.0F / 3).item();
  CHECK(third != 1.0F / 3);
  CHECK(std::abs(third - 1.0F / 3) < 0.5F / 1024);
  CHECK(backend.scalar(std::int32_t{123'456'789}).item<std::int32_t>() == 123'456'789);

  // A half stops counting at 2048, and ends at 65504.
  const Tensor ones = backend.ones({300, 400});
  CHECK(mean(ones).item() == 1);
  CHECK(matmul(backend.ones({1, 6000}), backend.ones({6000, 1})).item() == 6000);

  // Each step is too small to move a half at 1.
  const Variable weight{backend.scalar(1.0F)};
  const SGD sgd{{.learning_rate = 1e-5}};
  for (int step = 0; step < 10; ++step) sgd.minimize([&] { return weight.value() * 1.0F; }, {weight});
  CHECK(weight.value().item() == Approx(1 - 1e-4).margin(2e-6));
}

TEST_CASE("in half precision a sum may pass the largest half float", "[gl][half]") {
  BackendOptions halved = options();
  halved.precision = Precision::half;
  CHECK(sum(Backend{halved}.full({2, 100}, 1000), 1).to_vector() == std::vector{1e5F, 1e5F});
}

TEST_CASE("half precision halves memory, and keeps 32 bits where they matter", "[gl][half]") {
  BackendOptions halved = options();
  halved.precision = Precision::half;
  const Backend half{halved};
  const Backend full{options()};
  const Tensors alive{random_floats({64, 64}, 1, -1, 1, half), random_floats({64, 64}, 1, -1, 1, full)};
  CHECK(2 * half.statistics().live_bytes == full.statistics().live_bytes);
  check_half_precision(half);
}

TEST_CASE("a device without float32 targets runs in half precision, and says so", "[gl][half]") {
  const HostContext host;
  FaultyDriver driver{host};
  driver.unrenderable = {GL_RGBA32F};
  std::vector<std::string> notices;
  BackendOptions limited = driver.adopting();
  limited.on_notice = [&](std::string_view line) { notices.emplace_back(line); };
  check_half_precision(Backend{limited});
  REQUIRE(notices.size() == 1);
  CHECK_THAT(notices[0], Catch::Contains("half precision"));

  limited.precision = Precision::full;
  CHECK(refuses([&] { Backend{limited}; }, {"GL_EXT_color_buffer_float", "half precision"}, ErrorCode::device));
  driver.unrenderable.insert(GL_RGBA16F);
  limited.precision = Precision::automatic;
  CHECK(refuses([&] { Backend{limited}; }, {"GL_EXT_color_buffer_half_float"}, ErrorCode::device));
  CHECK(host.objects() == 0);
}

}  // namespace
}  // namespace fragflow::test
