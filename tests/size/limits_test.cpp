#include <climits>

#include "fragflow/fragflow.h"
#include "runtime/backend/engine.h"
#include "tests/support/faulty_driver.h"
#include "tests/support/support.h"

namespace fragflow::test {

TEST_CASE("a request past a limit is refused before anything is allocated", "[limits]") {
  const Backend backend{options()};
  const Tensor x = random_floats({2, 2}, 1, -1, 1, backend);
  const Tensor image = reshape(x, {1, 2, 2, 1});
  const Tensor column = random_floats({65'536, 1}, 1, -1, 1, backend);
  const Tensor row = reshape(column, {1, 65'536});
  const Tensor indices = backend.tensor({2}, {0, 1});
  const Tensor places = reshape(indices, {2, 1});
  // Many of the products are 2^32, which wraps round to an innocent 0.
  const Shape huge{65'536, 65'536};
  const std::vector<std::pair<std::string, std::function<void()>>> requests{
      {"zeros", [&] { backend.zeros(huge); }},
      {"zeros past 2^64", [&] { backend.zeros(std::vector(4, 65'536)); }},
      {"an empty tensor",
       [&] {
         backend.zeros(Shape{0, INT_MAX, INT_MAX});
       }},
      {"rank 9", [&] { backend.zeros(std::vector(9, 1)); }},
      {"expand_dims",
       [&] {
         expand_dims(reshape(x, Shape{1, 1, 1, 1, 1, 1, 2, 2}));
       }},
      {"random_normal", [&] { backend.random_normal(huge); }},
      {"arange", [&] { backend.arange(0, 1e12); }},
      {"add", [&] { add(column, row); }},
      {"matmul", [&] { matmul(column, row); }},
      {"broadcast_to", [&] { broadcast_to(column, huge); }},
      {"tile",
       [&] {
         tile(x, std::vector{INT_MAX, 1});
       }},
      {"pad",
       [&] {
         pad(x, Paddings(2, {INT_MAX, INT_MAX}));
       }},
      {"diag", [&] { diag(row); }},
      {"one_hot", [&] { one_hot(indices, INT_MAX); }},
      {"scatter_nd",
       [&] {
         scatter_nd(places, x, Shape{INT_MAX, 2});
       }},
      {"unsorted_segment_sum", [&] { unsorted_segment_sum(x, indices, INT_MAX); }},
      {"resize_bilinear", [&] { resize_bilinear(image, 65'536); }},
      {"max_pool", [&] { max_pool(image, {.filter_size = INT_MAX, .pad = Padding::same()}); }},
      {"avg_pool", [&] { avg_pool(image, {.filter_size = 1, .pad = Padding::uniform(INT_MAX)}); }},
      {"conv2d",
       [&] {
         conv2d(image, reshape(x, {2, 2, 1, 1}), {.dilations = INT_MAX});
       }},
      {"space_to_batch",
       [&] {
         space_to_batch(image, huge.dims(), Paddings(2, {0, 65'534}));
       }},
      {"rfft", [&] { rfft(x, INT_MAX); }},
      {"multinomial", [&] { multinomial(x, INT_MAX); }},
      {"a long loop", [&] { backend.run(GPGPUProgram{{.iterations = kLoopBudget + 1}}, {}); }},
  };
  for (const auto& [name, request] : requests) {
    CAPTURE(name);
    const std::int64_t textures = backend.statistics().textures_created;
    CHECK(refuses(request, {"limit"}, ErrorCode::resource_exhausted));
    CHECK(backend.statistics().textures_created == textures);
  }
}

TEST_CASE("a tensor with more texels than the device can address is refused", "[limits]") {
  const std::int64_t textures = small_gpu().statistics().textures_created;
  CHECK(refuses([] { small_gpu().zeros({INT_MAX}); }, {"texels", "limit"}, ErrorCode::resource_exhausted));
  CHECK(small_gpu().statistics().textures_created == textures);
}

TEST_CASE("at the memory limit idle textures go first, and live tensors stay intact", "[limits][memory]") {
  constexpr int kLimit = 1 << 20;
  BackendOptions limited = options();
  limited.memory_limit = kLimit;
  const Backend backend{limited};
  const Tensor kept = backend.tensor({3}, {1.0F, 2.0F, 3.0F});

  // Each has a size of its own, and no two fit together.
  for (const int count : {140'000, 170'000, 200'000}) backend.zeros({count});
  CHECK(backend.statistics().idle_bytes > kLimit / 2);

  Tensors hoard;
  const auto fill_up = [&] {
    for (int n = 0; n < 100; ++n) hoard.push_back(backend.full({20'000}, n));
  };
  CHECK(refuses(fill_up, {"Fill", "memory limit", "1048576"}, ErrorCode::resource_exhausted));
  CHECK(backend.statistics().live_bytes > kLimit * 9 / 10);
  for (std::size_t n = 0; n < hoard.size(); ++n) CHECK(matches(hoard[n], Array{{20'000}, static_cast<double>(n)}));

  hoard.clear();
  CHECK(matches(backend.full({200'000}, 7), Array{{200'000}, 7}));
  CHECK(matches(kept * 2, {3}, {2, 4, 6}));
  CHECK(backend.statistics().peak_bytes <= kLimit);
}

TEST_CASE("when the driver has no memory, the pool gives back its idle textures", "[limits][memory]") {
  const HostContext host;
  FaultyDriver driver{host};
  const Backend backend{driver.adopting()};
  const Tensor kept = backend.scalar(2.0F);
  random_floats({1000}, 1, -1, 1, backend);
  REQUIRE(backend.statistics().idle_bytes > 0);

  driver.inject(Fault::allocation);
  driver.calls.clear();
  CHECK(refuses([&] { backend.zeros({5000}); }, {"no memory"}, ErrorCode::resource_exhausted));
  CHECK(driver.calls["glTexStorage3D"] == 2);
  CHECK(backend.statistics().idle_bytes == 0);
  driver.heal();
  CHECK(kept.item() == 2);
}

TEST_CASE("find_nan names the first op that makes a NaN, forward or backward", "[limits][nan]") {
  BackendOptions watchful = options();
  watchful.find_nan = true;
  const Backend backend{watchful};
  const Tensor x = backend.tensor({3}, {0.0F, -1.0F, 4.0F});
  CHECK(refuses([&] { sum(sqrt(x * 2)); }, {"Sqrt", "[3]", "NaN"}));
  // The slope of a root is infinite at 0, and that of the square is 0 there.
  const auto length = [](const Tensors& in) { return sum(sqrt(square(in[0]))); };
  CHECK(length({x}).item() == 5);
  CHECK(refuses([&] { grad(length, {x}); }, {"Square's gradient", "NaN"}));
  const GPGPUProgram past_the_end{{.name = "PastTheEnd",
                                   .inputs = {"x"},
                                   .output = {.shape = {3}},
                                   .user_code = "void main() { set_output(get_x(3)); }"}};
  CHECK(refuses([&] { backend.run(past_the_end, {x}); }, {"PastTheEnd", "NaN"}));
  // One that came in is not the op's doing.
  CHECK(matches(backend.tensor({2}, {NAN, 1.0F}) * 2, {2}, {NAN, 2}));
}

}  // namespace fragflow::test
