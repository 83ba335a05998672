#include <cmath>
#include <complex>
#include <numbers>

#include "fragflow/fragflow.h"
#include "tests/support/moved.h"

namespace fragflow::test {
namespace {

// Term `k` of the transform of one row.
std::complex<double> fourier_term(const std::complex<float>* row, int length, int k) {
  std::complex<double> sum;
  for (std::int64_t j = 0; j < length; ++j) {
    sum += std::complex<double>{row[j]} *
           std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(j * k % length) / length);
  }
  return sum;
}

TEST_CASE("fft matches the definition at any length, and ifft undoes it", "[fft]") {
  const int length = GENERATE(1, 2, 12, 61, 67, 1024, 70'001);
  CAPTURE(length);
  const int rows = length > 1024 ? 1 : 2;
  const Tensor x = complex(random_floats({rows, length}, 1), random_floats({rows, length}, 2));
  const Tensor y = fft(x);
  const auto values = x.to_vector<std::complex<float>>();
  const auto terms = y.to_vector<std::complex<float>>();
  const int last_row = (rows - 1) * length;
  for (int k = length - 1; k >= 0; k -= 1 + length / 13) {
    CHECK(std::abs(std::complex<double>{terms[last_row + k]} - fourier_term(&values[last_row], length, k)) <
          2e-5 * std::sqrt(length));
  }
  if (length <= 1024) CHECK(all_close(ifft(y), x));
}

TEST_CASE("real transforms keep half the terms", "[fft][grad]") {
  const Tensor y = rfft(gpu().tensor({3}, {1.0F, 2.0F, 3.0F}), 4);
  CHECK(matches(real(y), {3}, {6, -2, 2}));
  CHECK(matches(imag(y), {3}, {0, -2, 0}));
  CHECK(matches(irfft(y), {4}, {1, 2, 3, 0}));
  const Tensor x = random_floats({2, 5}, 1);
  CHECK(all_close(irfft(rfft(x), 5), x));
  CHECK(has_two_gradients([](const Tensor& from) { return imag(rfft(from)); }, x));
  CHECK(has_two_gradients([](const Tensor& from) { return irfft(complex(from, reverse(from, {1}))); }, x));
  CHECK(refuses([&] { fft(x); }, {"FFT", "float32", "complex64"}));
  CHECK(refuses([&] { rfft(x, 0); }, {"rfft", "length"}));
}

}  // namespace
}  // namespace fragflow::test
