#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "fragflow/fragflow.h"
#include "runtime/formats/tfjs/export_ops.h"
#include "runtime/graph/lengths.h"
#include "runtime/graph/staging.h"
#include "runtime/ops/conv.h"
#include "runtime/ops/elementwise.h"
#include "runtime/ops/elementwise_table.h"
#include "runtime/ops/resize.h"
#include "runtime/ops/slicing.h"
#include "runtime/ops/views.h"
#include "tests/models/model_support.h"
#include "tools/batch/request.h"

namespace fragflow::test {
namespace {

/// Functions of x, which is `[2, 4, 6, 4]` with values between -1 and 1. Those of one case share a saved model.
struct ExportCase {
  std::string name;
  std::function<Tensors(const Tensor& x)> function;
  /// For what cannot run without a tracer.
  std::function<Tensors(const Tensor& x)> reference = function;
};

Tensor fixed_floats(const Shape& shape) {
  const Untraced untraced;
  return random_floats(shape, 7);
}

Tensor small_ints(const Tensor& x) { return cast(x * 1.9 + 2, DType::int32); }

/// The rows of the elementwise table but for gradients.
std::vector<const ElementwiseOp*> forward_rows() {
  std::vector<const ElementwiseOp*> rows;
  for (const auto half : {arithmetic_ops(), activation_ops()}) {
    for (const ElementwiseOp& row : half) {
      // Only formats that are saved in their own form use _BitCast.
      if (!row.name.ends_with("Grad") && row.name != "_BitCast") rows.push_back(&row);
    }
  }
  return rows;
}

/// A row on each dtype that it takes, with its last input a tensor that is broadcast, and a number.
Tensors apply_row_in_every_form(const ElementwiseOp& row, const Tensor& whole) {
  const Tensor x = slice(whole, {0, 0, 0}, {-1, 1, 2});
  Tensors results;
  for (const DType dtype : {DType::float32, DType::int32, DType::boolean, DType::complex64}) {
    const auto takes = [&](const ElementwiseOp::Form& form) { return form.dtypes.contains(dtype); };
    // TensorFlow.js has little arithmetic on complex numbers.
    if (!std::ranges::any_of(row.forms, takes) ||
        (dtype == DType::complex64 && row.forms[0].dtypes.contains(DType::float32)))
      continue;
    const auto typed = [&](const Tensor& values) {
      if (dtype == DType::int32) return small_ints(values) * 2 - (row.name == "Pow" ? 0 : 3);
      return dtype == DType::boolean     ? values > 0
             : dtype == DType::complex64 ? complex(values, values * 2)
                                         : values * 4;
    };
    const Tensor a = typed(x);
    const Tensor b = typed(fixed_floats({4}));
    if (row.name == "SelectV2") {
      results.insert(results.end(), {where(x < 0.5, a, b), where(x < 0.5, 1, b)});
    } else if (row.inputs.size() == 2) {
      results.push_back(elementwise(row.name, {a, b}));
      if (row.inputs[1].ends_with('?')) results.push_back(elementwise(row.name, {a, 1}));
    } else if (row.attrs.size() == 2) {
      results.push_back(elementwise(row.name, {a, 2, std::numeric_limits<double>::infinity()}));
    } else {
      results.push_back(row.attrs.empty() ? elementwise(row.name, {a}) : elementwise(row.name, {a, 2}));
    }
  }
  for (Tensor& result : results) result = result.dtype() == DType::complex64 ? real(result) - imag(result) : result;
  return results;
}

template <int N>
Tensor transposed_to(const OpDef& op, const Tensor& x, const Shape& filter, Lengths lengths,
                     const ConvOptions<N>& options) {
  lengths.insert(lengths.begin(), Length{x, 0});
  return apply_sized(op, {x, fixed_floats(filter)}, lengths, [options](const Shape& shape) {
    return ConvGradientAttrs<N>{options, shape};
  });
}

std::vector<ExportCase> export_cases() {
  using X = const Tensor&;
  constexpr DataFormat kFirst = DataFormat::channels_first;
  // clang-format off
  std::vector<ExportCase> cases{
      {"views", [](X x) { return Tensors{stop_gradient(x), widen(x), add_n({x, x, x}), zeros_like(x), ones_like(x)}; }},
      {"creation", [](X x) { return Tensors{x + gpu().full({4}, 3), x + gpu().arange(1, 3, 0.5)}; }},
      {"convolutions", [](X x) { return Tensors{
          conv2d(x, fixed_floats({2, 3, 4, 2}), {.strides = {2, 1}, .pad = Padding::same()}),
          conv2d(x, fixed_floats({2, 2, 2, 6}), {.pad = Padding::sides({{1, 0}, {0, 2}}), .dilations = 2}),
          conv2d(x, fixed_floats({2, 2, 2, 6}), {.data_format = kFirst}),
          depthwise_conv2d(x, fixed_floats({2, 2, 4, 2}), {.pad = Padding::uniform(1)}),
          conv3d(expand_dims(x, 1), fixed_floats({1, 2, 2, 2, 4}), {.strides = {1, 1, 2}})}; }},
      {"transposed", [](X x) { return Tensors{
          transposed_to<2>(kConv2DTranspose, x, {3, 3, 2, 4}, {8, 11, 2}, {.strides = 2, .pad = Padding::same()}),
          transposed_to<2>(kConv2DTranspose, x, {2, 2, 3, 4}, {6, 7, 5}, {.data_format = kFirst}),
          transposed_to<2>(kConv2DTranspose, x, {2, 2, 1, 4}, {4, 6, 2}, {.pad = Padding::uniform(1), .dilations = 2}),
          transposed_to<2>(kDepthwiseConv2DTranspose, x, {2, 3, 2, 2}, {9, 8, 2}, {.strides = {2, 1}}),
          transposed_to<3>(kConv3DTranspose, expand_dims(x, 1), {2, 3, 4, 1, 4}, {3, 7, 12, 1},
                           {.strides = {3, 2, 2}, .pad = Padding::same()})}; }},
      {"pools", [](X x) { return Tensors{
          max_pool(x, {2, 2}), avg_pool(x, {3, {1, 2}, Padding::same(), kFirst}),
          max_pool3d(expand_dims(x, 4), {2}), avg_pool3d(expand_dims(x, 4), {2, 2, Padding::same()})}; }},
      {"products", [](X x) { return Tensors{
          matmul(sum(x, {1, 2}), fixed_floats({3, 4}), {.transpose_b = true}), matmul(x, fixed_floats({4, 2})),
          matmul(x, x, {.transpose_a = true}), matmul(slice(x, {0, 0}, {-1, 1}), fixed_floats({3, 4, 2})),
          einsum("...c,cd->...d", {x, fixed_floats({4, 2})}), einsum("abcd->ca", {x}),
          einsum("abcd,aecd->abe", {x, x}), einsum("abcd,de,ec", {x, fixed_floats({4, 2}), fixed_floats({2, 6})})}; }},
      {"reductions", [](X x) { return Tensors{
          sum(x), mean(x, {1, -1}, true), prod(x, 1), max(x, -2), min(x, 0), all(x > -0.8, 1), any(x > 0.8, 1),
          argmax(x, -1), argmin(x, 1), cumsum(x, -2, {.exclusive = true}), cumprod(x, 1, {.reverse = true})}; }},
      {"normalization", [](X x) {
          const Tensor v = fixed_floats({4});
          return Tensors{softmax(x), softmax(x, 1), log_softmax(x), log_softmax(x, -2), batch_norm(x, v, v + 2),
                         batch_norm(x, v, v + 2, v * 2, -v), batch_norm(x, v, v + 2, v * 2, -v, {.axis = 1})}; }},
      {"shaping", [](X x) { return Tensors{
          reshape(x, {-1, 96}), reshape_to(x, {Length{x, 0} * 4, 24}), squeeze(expand_dims(x, -1), {-1}), transpose(x),
          transpose(x, {0, -1, 1, 2}), expand_to(fixed_floats({3}), {{x, 0}, 3}), tile(x, {1, 2, 1, 1}),
          reverse(x, {-1, 1})}; }},
      {"slicing", [](X x) { return Tensors{
          slice(x, {0, 1}, {-1, 2}),
          strided_slice(x, {.begin = {0, 4, 1}, .end = {0, 0, 2}, .strides = {1, -2, 1}, .ellipsis_mask = 1,
                            .shrink_axis_mask = 4}),
          apply_sized(kSlice, {x}, {Length{x, 0} - 1, 2},
                      [](const Shape& box) { return SliceAttrs{{0, std::max(box[0], 0)}, {-1, box[1]}}; }),
          pad(x, {{0, 0}, {1, 0}, {0, 2}, {0, 0}}, 3), mirror_pad(x, {{0, 0}, {1, 2}, {0, 0}, {0, 0}}),
          mirror_pad(x, {{0, 0}, {0, 0}, {2, 1}, {0, 0}}, MirrorMode::symmetric)}; }},
      {"joining", [](X x) { return Tensors{
          concat({x, -x, x}, -2), stack({x, -x}, -1), unstack(x, -1)[2], split(x, 2, -1)[1],
          split_sizes(x, {1, -1, 2}, 2)[1]}; }},
      {"blocks", [](X x) { return Tensors{
          depth_to_space(x, 2), depth_to_space(x, 2, kFirst), space_to_depth(x, 2), space_to_depth(x, 2, kFirst),
          batch_to_space(space_to_batch(x, {2, 2}, {{1, 1}, {0, 0}}), {2, 2}, {{0, 1}, {1, 0}})}; }},
      {"indexing", [](X x) {
          const Tensor ids = small_ints(squeeze(slice(x, {0, 0, 0}, {-1, 1, 1}), {1, 2}));
          const auto [values, indices] = top_k(x, 2);
          return Tensors{gather(fixed_floats({4, 2}), small_ints(x)), gather(x, ids, {.axis = -2, .batch_dims = 1}),
                         one_hot(small_ints(x), 3, {.on_value = 2, .off_value = -1}), one_hot(ids, 1), values, indices,
                         dense_bincount(small_ints(reshape(x, {-1, 96})), 4)}; }},
      {"resizes", [](X x) { return Tensors{
          resize_bilinear(x, {3, 7}, {.align_corners = true}),
          resize_nearest_neighbor(x, {5, 5}, {.half_pixel_centers = true}),
          apply_sized(kResizeBilinear, {x}, {{x, 0}, 3},
                      [](const Shape& size) { return ResizeAttrs{{size[0], size[1]}}; })}; }},
      {"scan", [](X x) {
          const Tensor start = max(x, 0);
          const auto step = [&](const Tensors& items, const Tensors& states) {
            const Tensor total = states[0] + where(items[1], items[0], start);
            return ScanValues{{total}, {total, sum(items[0])}};
          };
          const auto [states, outputs] = scan({x, x > 0}, {start}, step);
          return Tensors{states[0], outputs[0], outputs[1]}; },
       [](X x) {
          const Tensor totals = max(x, 0) + cumsum(where(x > 0, x, max(x, 0)), 0);
          return Tensors{unstack(totals).back(), totals, sum(x, {1, 2, 3})}; }},
  };
  // clang-format on
  for (const ElementwiseOp* row : forward_rows()) {
    cases.push_back({std::string{row->name}, [row](X x) { return apply_row_in_every_form(*row, x); }});
  }
  return cases;
}

/// Traces a function for any batch size, and saves it.
void save_traced(const std::function<Tensors(const Tensor&)>& function, const std::filesystem::path& path) {
  const Shape shape{kUnknownLength, 4, 6, 4};
  ModelGraph model{.backend = gpu(), .inputs = {{"x", DType::float32, shape}}};
  {
    Tracer tracer{{gpu(), true}};
    tracer.origin = std::make_shared<const Origin>(Origin{"traced", "layer traced"});
    model.graph = tracer.finish(function(tracer.argument(TensorType{DType::float32, shape})));
  }
  for (const Edge& result : model.graph.results) {
    model.outputs.push_back({fmt::format("y{}", model.outputs.size()), model.graph.type(result).value().dtype});
  }
  Executor::make_model(std::move(model)).save(path);
}

}  // namespace

TEST_CASE("every elementwise row but the gradients can be saved", "[model][export]") {
  for (const ElementwiseOp* row : forward_rows()) {
    CAPTURE(row->name);
    CHECK(export_rules().contains(&elementwise_op(row->name)));
  }
}

TEST_CASE("traced ops compute the same after a save and a load", "[model][export]") {
  const TemporaryFolder folder;
  const Tensor x = random_floats({2, 4, 6, 4}, 1);
  for (const auto& [name, function, reference] : export_cases()) {
    CAPTURE(name);
    Tensors actual;
    CHECK_NOTHROW(save_traced(function, folder / name));
    CHECK_NOTHROW(actual = Model::load(gpu(), folder / name).run(Tensors{x}));
    const Tensors expected = reference(x);
    for (std::size_t i = 0; i < actual.size(); ++i) {
      CAPTURE(i);
      CHECK(all_close(actual[i], expected.at(i)));
    }
  }
}

TEST_CASE("what a graph model cannot express is refused, with its layer", "[model][export]") {
  const TemporaryFolder folder;
  const auto is_refused = [&](const std::string& op, const std::function<Tensor(const Tensor&)>& function) {
    const auto save = [&] { save_traced([&](const Tensor& x) { return Tensors{function(x)}; }, folder / "model"); };
    return refuses(save, {"layer traced", op}, ErrorCode::unimplemented);
  };
  CHECK(is_refused("Effect", [](const Tensor& x) { return with_effect(x, {}, {}); }));
  CHECK(is_refused("AvgPool", [](const Tensor& x) { return avg_pool(x, {2, 1, Padding::uniform(1)}); }));
  CHECK(is_refused("Einsum", [](const Tensor& x) { return einsum("abcb->ac", {x}); }));
}

// .ci/round-trip has TensorFlow.js run what this writes.
TEST_CASE("traced ops are saved for TensorFlow.js", "[.round-trip]") {
  const char* given = std::getenv("FRAGFLOW_ROUND_TRIP");
  REQUIRE(given != nullptr);
  const std::filesystem::path folder = std::filesystem::path{given} / "traced";
  const Tensor x = random_floats({2, 4, 6, 4}, 1);
  std::string lines;
  for (const auto& [name, function, reference] : export_cases()) {
    save_traced(function, folder / name);
    std::vector<std::string> outputs;
    for (const Tensor& y : reference(x))
      outputs.push_back(fmt::format(R"("y{}":{})", outputs.size(), tools::tensor_to_json(y)));
    lines += fmt::format(R"({{"id":"traced/{0}","model":"traced/{0}/model.json","inputs":{{"x":{1}}},)"
                         R"("expect":{{"outputs":{{{2}}}}},"tolerance":{{"rtol":1e-4,"atol":1e-5}}}})"
                         "\n",
                         name, tools::tensor_to_json(x), fmt::join(outputs, ","));
  }
  write_file(folder.string() + ".jsonl", lines);
}

}  // namespace fragflow::test
