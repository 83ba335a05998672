#include "programs/fft.h"

#include <algorithm>
#include <bit>

#include "fragflow/complex.h"
#include "fragflow/elementwise.h"
#include "fragflow/fft.h"
#include "runtime/core/apply.h"
#include "runtime/ops/moving.h"
#include "runtime/ops/registry.h"

namespace fragflow {
namespace {

// The radix of each pass, or nothing if the length has a prime factor for which a convolution is faster.
std::optional<std::vector<int>> fft_radices(int length) {
  constexpr int kLargestRadix = 64;
  std::vector<int> radices;
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int radix = 2; radix <= kLargestRadix; ++radix) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return length == 1 ? std::optional{radices} : std::nullopt;
}

// Transforms each row of a matrix.
Tensor fft_in_passes(const Tensor& x, bool inverse) {
  const int length = x.shape()[1];
  Tensor pairs = as_words(x);
  int span = 1;
  const std::vector<int> radices = fft_radices(length).value();
  for (const int radix : radices) {
    pairs = run(FFTProgram{x.shape()[0], length, span, radix, inverse}, {pairs});
    span *= radix;
  }
  return from_words(pairs, DType::complex64, x.shape());
}

// Bluestein's method: as 2 j k = j^2 + k^2 - (k - j)^2, the transform is a convolution between two products with a
// chirp. That is padded to a power of two.
Tensor fft_by_convolution(const Tensor& x, bool inverse) {
  const int length = x.shape()[1];
  const int padded = checked_length("the padded length", static_cast<std::int64_t>(std::bit_ceil(2ULL * length - 1)));
  check_shape("the padded pairs", {x.shape()[0], padded, 2});
  const Tensor chirp = from_words(run(x.backend(), ChirpProgram{length, inverse}), DType::complex64, {1, length});
  const Tensor mirrored = reverse(slice_axis(chirp, 1, 1, length - 1), {1});
  const Tensor filter = conj(concat({pad_axis(chirp, 1, 0, padded - 2 * length + 1), mirrored}, 1));
  const Tensor signal = pad_axis(x * chirp, 1, 0, padded - length);
  const Tensor convolved = fft_in_passes(fft_in_passes(signal, false) * fft_in_passes(filter, false), true);
  return slice_axis(convolved, 1, 0, length) * (inverse ? chirp / length : chirp);
}

TensorType fft_type(const Tensor& input) {
  expect_min_rank("input", input.shape(), 1);
  return {input.dtype(), input.shape()};
}

template <bool kInverse>
Tensor fft_kernel(const Tensor& input) {
  if (input.elements() == 0) return view_as(input, input.shape());
  const int length = input.shape()[-1];
  const Tensor rows = view_as(input, {static_cast<int>(input.elements() / length), length});
  return view_as(fft_radices(length) ? fft_in_passes(rows, kInverse) : fft_by_convolution(rows, kInverse),
                 input.shape());
}

template <bool kInverse>
Tensor fft_gradient(const Backprop& g) {
  return kInverse ? fft(g.dy) / g.dy.shape()[-1] : ifft(g.dy) * g.dy.shape()[-1];
}

template <bool kInverse>
constexpr OpDef kFourier{.name = kInverse ? "IFFT" : "FFT",
                         .inputs = {"input"},
                         .dtypes = kComplex,
                         .infer = infer<fft_type>,
                         .run = kernel<fft_kernel<kInverse>>,
                         .gradients = {{"input", {}, fft_gradient<kInverse>}},
                         .width = WidthRule::widens};

// Cuts or pads the last axis.
Tensor with_last_length(const Tensor& x, int length) {
  const int kept = std::min(x.shape()[-1], length);
  return pad_axis(slice_axis(x, -1, 0, kept), -1, 0, length - kept);
}

}  // namespace

Tensor fft(const Tensor& x) { return apply_op(kFourier<false>, {x}); }

Tensor ifft(const Tensor& x) { return apply_op(kFourier<true>, {x}); }

Tensor rfft(const Tensor& x, std::optional<int> length) {
  expect_dtype("rfft: x", x, kFloat);
  expect_min_rank("rfft: x", x.shape(), 1);
  const int n = length.value_or(x.shape()[-1]);
  expect_at_least("rfft: length", n, 1);
  return slice_axis(fft(cast(with_last_length(x, n), DType::complex64)), -1, 0, n / 2 + 1);
}

Tensor irfft(const Tensor& x, std::optional<int> length) {
  expect_dtype("irfft: x", x, kComplex);
  expect_min_rank("irfft: x", x.shape(), 1);
  const int n = length.value_or(checked_length("irfft: length", 2LL * (x.shape()[-1] - 1)));
  expect_at_least("irfft: length", n, 1);
  const Tensor half = with_last_length(x, n / 2 + 1);
  return real(ifft(concat({half, conj(reverse(slice_axis(half, -1, 1, (n - 1) / 2), {-1}))}, -1)));
}

void register_fft(Registry& registry) { registry.add({&kFourier<false>, &kFourier<true>}); }

}  // namespace fragflow
