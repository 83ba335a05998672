#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fragflow/complex.h"
#include "fragflow/elementwise.h"
#include "fragflow/fft.h"
#include "fragflow/shaping.h"
#include "runtime/formats/common/axes.h"
#include "runtime/formats/onnx/ops/op_table.h"
#include "runtime/formats/onnx/ops/window.h"
#include "runtime/ops/moving.h"

// A signal's last axis holds a real number, or the two parts of a complex one.

namespace fragflow {
namespace {

/// Without its last axis, as float32 or complex64.
Tensor signal_values(const Tensor& signal) {
  if (signal.rank() < 2 || (signal.shape()[-1] != 1 && signal.shape()[-1] != 2)) {
    throw invalid_argument("the signal has shape {}, expected two axes or more, the last of length 1 or 2",
                           signal.shape());
  }
  const Tensors parts = unstack(signal, -1);
  return parts.size() == 1 ? parts[0] : complex(parts[0], parts[1]);
}

Tensor as_signal(const Tensor& values) {
  return values.dtype() == DType::complex64 ? stack({real(values), imag(values)}, -1) : expand_dims(values, -1);
}

/// Along the last axis.
Tensor fourier_transform(const Tensor& x, int length, bool is_inverse, bool is_onesided) {
  expect_at_least("the transform's length", length, 1);
  if (is_onesided && !is_inverse) {
    if (x.dtype() == DType::complex64)
      throw invalid_argument("the signal is complex, expected a real one with onesided");
    return rfft(x, length);
  }
  const Tensor z = cast(x, DType::complex64);
  if (is_onesided) return irfft(z, length);
  const Tensor fitted = cut_or_padded(z, -1, length);
  return is_inverse ? ifft(fitted) : fft(fitted);
}

OnnxOp make_dft(const OnnxNode& node) {
  return [usual_axis = node.opset < 20 ? node.get("axis", 1) : -2, is_inverse = node.get("inverse", false),
          is_onesided = node.get("onesided", false)](const OpInputs& in) {
    const Tensor x = signal_values(in[0]);
    const int axis = normalize_axis("axis", in.has(2) ? in.integer(2) : usual_axis, in[0].rank());
    if (axis == x.rank()) throw invalid_argument("axis is the last one, expected an axis of the signal");
    const int size = x.shape()[axis];
    const int length = in.has(1)                   ? in.integer(1)
                       : is_inverse && is_onesided ? checked_length("dft_length", 2LL * (size - 1))
                                                   : size;
    const Tensor y = fourier_transform(swapped_with_last(x, axis), length, is_inverse, is_onesided);
    return as_signal(swapped_with_last(y, axis));
  };
}

OnnxOp make_stft(const OnnxNode& node) {
  return [is_onesided = node.get("onesided", true)](const OpInputs& in) {
    // Exporters leave out the last axis of a real signal.
    const Tensor signal = in[0].rank() == 2 ? expand_dims(in[0], -1) : in[0];
    expect_rank("signal", signal.shape(), 3);
    SlidingAxis frames{.cells = signal.shape()[1], .stride = in.integer(1)};
    frames.taps = in.has(3) ? in.integer(3) : in.has(2) ? in[2].shape()[0] : frames.cells;
    expect_at_least("frame_step", frames.stride, 1);
    expect_at_least("frame_length", frames.taps, 1);
    expect_at_least("the signal's length", frames.cells, frames.taps);
    frames.windows = (frames.cells - frames.taps) / frames.stride + 1;
    Tensor x = transpose(window_taps(signal, 1, frames), {0, 2, 1, 3});
    if (in.has(2)) {
      expect_shape("window", in[2], {frames.taps});
      x = x * expand_dims(in[2], 1);
    }
    return as_signal(fourier_transform(signal_values(x), frames.taps, false, is_onesided));
  };
}

OnnxType signal_output_type(const OnnxNode& node) { return node.get("output_datatype", OnnxType::float32); }

std::vector<OnnxType> signal_output_types(const OnnxNode& node) { return {signal_output_type(node)}; }

/// A window that is `a[0] - a[1] cos(t) + a[2] cos(2 t)` over one turn.
void add_cosine_window(OnnxTable& table, std::string name, std::array<double, 3> a) {
  const auto make = [a](const OnnxNode& node) -> OnnxOp {
    return [a, dtype = dtype_of(signal_output_type(node)),
            is_periodic = node.get("periodic", true)](const OpInputs& in) {
      const int size = in.integer(0);
      expect_at_least("size", size, 0);
      const Tensor t = in.backend.arange(0, size) * (2 * std::numbers::pi / std::max(is_periodic ? size : size - 1, 1));
      return cast(a[0] - a[1] * cos(t) + a[2] * cos(2 * t), dtype);
    };
  };
  table.add_with_attrs(std::move(name), 1, make).typed_by(signal_output_types);
}

/// Each band is a triangle between three edges, which are bins at equal steps of the mel scale.
OnnxOp make_mel_weight_matrix(const OnnxNode& node) {
  return [dtype = dtype_of(signal_output_type(node))](const OpInputs& in) {
    const int bands = in.integer(0);
    const int length = in.integer(1);
    const int rate = in.integer(2);
    expect_at_least("num_mel_bins", bands, 0);
    expect_at_least("dft_length", length, 1);
    expect_at_least("sample_rate", rate, 1);
    const int bins = length / 2 + 1;
    check_shape("the output's shape", {bins, bands});
    const double lowest = std::log1p(in.number(3) / 700);
    const double highest = std::log1p(in.number(4) / 700);
    HostTensor table{.shape = {expect_host_entries("the bands' edges", bands + 2LL)}};
    for (int i = 0; i < table.shape[0]; ++i) {
      const double hertz = 700 * std::expm1(lowest + (highest - lowest) * i / table.shape[0]);
      table.floats.push_back(static_cast<float>(std::floor((length + 1.0) * hertz / rate)));
    }
    const Tensor edges = in.constant(std::move(table));
    const auto edge = [&](int which) { return slice_axis(edges, 0, which, bands); };
    const Tensor lead = expand_dims(in.backend.arange(0, bins), 1) - edge(1);
    const Tensor width = where(lead < 0, edge(1) - edge(0), edge(2) - edge(1));
    return cast(relu(1 - abs(lead) / maximum(width, 1)), dtype);
  };
}

}  // namespace

void add_signal_ops(OnnxTable& table) {
  table.add_with_attrs("DFT", {1, 3}, make_dft);
  table.add_with_attrs("STFT", {2, 4}, make_stft);
  add_cosine_window(table, "HannWindow", {0.5, 0.5, 0});
  add_cosine_window(table, "HammingWindow", {25.0 / 46, 21.0 / 46, 0});
  add_cosine_window(table, "BlackmanWindow", {0.42, 0.5, 0.08});
  table.add_with_attrs("MelWeightMatrix", 5, make_mel_weight_matrix).typed_by(signal_output_types);
}

}  // namespace fragflow
