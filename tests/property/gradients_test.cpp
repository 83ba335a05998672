#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>

#include "fragflow/fragflow.h"
#include "runtime/core/apply.h"
#include "runtime/files/json.h"
#include "runtime/ops/registry.h"
#include "tests/support/traced.h"

// Walks the registry, so that no gradient can be added without a check.

namespace fragflow::test {
namespace {

/// An input of a kernel: by default random floats, else the given values. With no shape it is absent.
struct KernelArgument {
  std::optional<Shape> shape;
  DType dtype = DType::float32;
  std::vector<float> values{};
};

struct KernelExample {
  std::vector<KernelArgument> inputs;
  std::string attrs{};  ///< The fields of a JSON object.
  /// The public op, for a kernel whose inputs depend on each other.
  std::function<Tensor(const Tensors&)> op{};
};

/// A kernel that is not listed gets a [2, 3] of its first dtype for each input, and no attrs.
std::map<std::string_view, KernelExample> kernel_examples() {
  const auto floats = [](const Shape& shape, const std::vector<float>& values = {}) {
    return KernelArgument{shape, DType::float32, values};
  };
  const auto ints = [](const Shape& shape, const std::vector<float>& values) {
    return KernelArgument{shape, DType::int32, values};
  };
  const KernelArgument none;
  const KernelArgument x = floats({2, 3});
  const KernelArgument row = floats({3});
  const KernelArgument mask{Shape{2, 3}, DType::boolean, {1, 0, 0, 1, 1, 0}};
  const KernelArgument picks = ints({2}, {1, 1});
  const KernelArgument places = ints({2, 1}, {1, 0});
  const KernelArgument image = floats({1, 2, 3, 2});
  const KernelArgument windows = floats({1, 1, 2, 2});
  const KernelArgument filter = floats({2, 2, 2, 2});
  const KernelArgument depthwise = floats({2, 2, 2, 1});
  const KernelArgument flat = floats({2, 2, 2}, std::vector<float>(8));
  const KernelArgument volume = floats({1, 1, 2, 3, 2});
  const KernelArgument cells = floats({1, 1, 1, 2, 2});
  const KernelArgument filter3d = floats({1, 2, 2, 2, 2});
  const KernelArgument slopes = floats({2});
  const std::string conv = R"("strides": 1, "pad": "valid")";
  const std::string pool = conv + R"(, "filterSize": 2)";
  const std::string pool3d = conv + R"(, "filterSize": [1, 2, 2])";
  const std::string prelu = conv + R"(, "activation": "prelu")";
  const KernelExample suppression{{floats({2, 4}), slopes}, R"("maxOutputSize": 2)"};
  const auto normalize = [](const Tensors& in) { return batch_norm_training(in[0], in[3], in[4]).y; };
  return {
      {"Acosh", {{floats({2}, {1.5F, 3})}}},
      {"AvgPool", {{image}, pool}},
      {"AvgPool3D", {{volume}, pool3d}},
      {"AvgPool3DGrad", {{cells, volume}, pool3d}},
      {"AvgPoolGrad", {{windows, image}, pool}},
      {"BatchMatMul", {{x, x}, R"("transposeB": true)"}},
      {"BatchToSpaceND", {{x}, R"("blockShape": [2], "crops": [[1, 0]])"}},
      {"Bincount", {{picks, slopes}, R"("size": 3)"}},
      {"BroadcastArgs", {{picks, picks}}},
      {"BroadcastTo", {{row}, R"("shape": [2, 3])"}},
      {"Cast", {{x}, R"("dtype": "complex64")"}},
      {"ClipByValue", {{floats({3}, {-2, 0.5F, 2})}, R"("clipValueMin": 0, "clipValueMax": 1)"}},
      {"Conv2D", {{image, filter}, conv}},
      {"Conv2DBackpropFilter", {{image, windows}, conv + R"(, "filterShape": [2, 2, 2, 2])"}},
      {"Conv2DBackpropInput", {{windows, filter}, conv + R"(, "inputShape": [1, 2, 3, 2])"}},
      {"Conv3D", {{volume, filter3d}, conv}},
      {"Conv3DBackpropFilterV2", {{volume, cells}, conv + R"(, "filterShape": [1, 2, 2, 2, 2])"}},
      {"Conv3DBackpropInputV2", {{cells, filter3d}, conv + R"(, "inputShape": [1, 1, 2, 3, 2])"}},
      {"CropAndResize", {{image, floats({1, 4}, {0.2F, 0.1F, 0.7F, 0.8F}), ints({1}, {0})}, R"("cropSize": [2, 2])"}},
      {"DenseBincount", {{picks, slopes}, R"("size": 3)"}},
      {"DepthToSpace", {{floats({1, 1, 2, 4})}, R"("blockSize": 2)"}},
      {"DepthwiseConv2dNative", {{image, depthwise}, conv}},
      {"DepthwiseConv2dNativeBackpropFilter", {{image, windows}, conv + R"(, "filterShape": [2, 2, 2, 1])"}},
      {"DepthwiseConv2dNativeBackpropInput", {{windows, depthwise}, conv + R"(, "inputShape": [1, 2, 3, 2])"}},
      {"Dilation2D", {{image, flat}, conv}},
      {"Dilation2DBackpropFilter", {{image, flat, windows}, conv}},
      {"Dilation2DBackpropInput", {{image, flat, windows}, conv}},
      {"Dilation2DGradGrad", {{image, flat, image, flat}, conv}},
      {"Einsum", {{x, x}, R"("equation": "ij,kj->ik")"}},
      {"FlipLeftRight", {{image}}},
      {"FloorDiv", {{floats({2}, {2.5F, -2.5F}), floats({2}, {1, 2})}}},
      {"FusedBatchNorm", {{x, row, row, row, row}}},
      {"FusedConv2D", {{image, filter, slopes, slopes}, prelu}},
      {"FusedDepthwiseConv2D", {{image, depthwise, slopes, slopes}, prelu}},
      {"GatherNd", {{x, places}}},
      {"GatherV2", {{x, picks}, R"("axis": 1)"}},
      {"MaxPool", {{image}, pool}},
      {"MaxPool3D", {{volume}, pool3d}},
      {"MaxPool3DGrad", {{cells, volume, cells}, pool3d}},
      {"MaxPool3DGradGrad", {{volume, volume}, pool3d}},
      {"MaxPoolGrad", {{windows, image, windows}, pool}},
      {"MaxPoolGradGrad", {{image, image}, pool}},
      {"MaxPoolWithArgmax", {{image}, pool}},
      {"MirrorPad", {{x}, R"("paddings": [[0, 1], [2, 1]], "mode": "reflect")"}},
      {"Mod", {{floats({2}, {2.5F, -2.5F}), floats({2}, {1, 2})}}},
      {"Multinomial", {{x}, R"("numSamples": 1)"}},
      {"NonMaxSuppressionV3", suppression},
      {"NonMaxSuppressionV4", suppression},
      {"NonMaxSuppressionV5", suppression},
      {"OneHot", {{picks}, R"("depth": 2)"}},
      {"PadV2", {{x}, R"("paddings": [[0, 1], [2, 1]])"}},
      {"RaggedGather", {{row, picks, ints({3}, {0, 1, 3})}, R"("outputRaggedRank": 1)"}},
      {"RaggedRange", {{floats({1}, {0}), floats({1}, {2.5F}), floats({1}, {1})}}},
      {"RaggedTensorToTensor",
       {{row, ints({2}, {2, 2}), floats({}), ints({3}, {0, 1, 3})}, R"("rowPartitionTypes": ["ROW_SPLITS"])"}},
      {"Reshape", {{x}, R"("shape": [3, 2])"}},
      {"ResizeBilinear", {{image}, R"("size": [3, 2])"}},
      {"ResizeBicubic", {{image}, R"("size": [3, 2])"}},
      {"ResizeBilinearGrad", {{windows, image}}},
      {"ResizeBicubicGrad", {{windows, image}}},
      {"ResizeNearestNeighbor", {{image}, R"("size": [3, 2])"}},
      {"ResizeNearestNeighborGrad", {{windows, image}}},
      {"Reverse", {{x}, R"("dims": [1])"}},
      {"RotateWithOffset", {{image}, R"("radians": 1)"}},
      {"ScatterNd", {{x, places}, R"("shape": [3, 3])"}},
      {"Select", {{mask, x, x}}},
      {"SelectV2", {{mask, x, x}}},
      {"Slice", {{x}, R"("begin": [0, 1], "size": [1, 2])"}},
      {"SpaceToBatchND", {{x}, R"("blockShape": [2], "paddings": [[1, 0]])"}},
      {"SpaceToDepth", {{floats({1, 2, 2, 2})}, R"("blockSize": 2)"}},
      {"SparseFillEmptyRows", {{slopes, ints({2, 2}, {2, 0, 0, 1}), ints({2}, {3, 2}), floats({})}}},
      {"SparseReshape", {{places, ints({1}, {2}), ints({2}, {1, 2})}}},
      {"SparseSegmentMean", {{x, ints({2}, {0, 1}), picks}}},
      {"SparseSegmentSum", {{x, ints({2}, {0, 1}), picks}}},
      {"SparseToDense", {{slopes, places, floats({})}, R"("outputShape": [3])"}},
      {"SplitV", {{x}, R"("numOrSizeSplits": [1, 2], "axis": 1)"}},
      {"StridedSlice", {{x}, R"("begin": [0, 2], "end": [2, 0], "strides": [1, -1])"}},
      {"TensorScatterUpdate", {{floats({3, 3}), places, x}}},
      {"Tile", {{x}, R"("reps": [1, 2])"}},
      {"TopK", {{x}, R"("k": 2)"}},
      {"Transform", {{image, floats({1, 8}, {1, 0, 0.3F, 0, 1, 0.4F, 0, 0})}, R"("interpolation": "bilinear")"}},
      {"UnsortedSegmentSum", {{x, picks}, R"("numSegments": 2)"}},
      {"_BatchNormTraining", {{x, none, none, row, row}, {}, normalize}},
      {"_FusedMatMul", {{x, floats({3, 2}), slopes, slopes}, R"("activation": "prelu")"}},
  };
}

KernelExample example_for(const OpDef& kernel) {
  static const std::map<std::string_view, KernelExample> examples = kernel_examples();
  if (const auto listed = examples.find(kernel.name); listed != examples.end()) return listed->second;
  const std::array dtypes{DType::float32, DType::complex64, DType::int32, DType::boolean};
  const DType dtype = *std::ranges::find_if(dtypes, [&](DType type) { return kernel.dtypes.contains(type); });
  const std::size_t count = kernel.inputs.size() + static_cast<std::size_t>(InputName{kernel.inputs.back()}.is_list);
  return {std::vector(count, KernelArgument{Shape{2, 3}, dtype})};
}

/// Floats between 0.2 and 0.9. Those of one input, and of the next, lie further apart than a finite difference moves.
Tensor spread_floats(const Shape& shape, std::size_t position) {
  std::vector<float> values(shape.elements());
  for (std::size_t i = 0; i < values.size(); ++i) {
    values[i] = 0.2F + 0.05F * static_cast<float>((i * 5 + position * (i % 2 == 0 ? 3 : 11)) % 13);
  }
  return gpu().tensor(shape, values);
}

/// A kernel as a function of float tensors, which are its differentiable inputs; a complex one takes two.
class KernelUnderTest {
 public:
  explicit KernelUnderTest(const OpDef& kernel) : kernel_{kernel} {
    const KernelExample example = example_for(kernel);
    op_ = example.op;
    const nlohmann::json attrs = parse_json('{' + example.attrs + '}');
    AttrReader reader{attrs};
    if (kernel.run.parse != nullptr) attrs_ = kernel.run.parse(reader);
    for (const auto& [shape, dtype, values] : example.inputs) {
      const std::size_t position = inputs_.size();
      if (!shape) {
        inputs_.emplace_back();
        continue;
      }
      const Tensor floats = values.empty() ? spread_floats(*shape, position) : gpu().tensor(*shape, values);
      inputs_.push_back(cast(floats, dtype));
      if (!is_differentiable(inputs_.back()) || !has_gradient(position)) continue;
      varied_.push_back(position);
      parts.push_back(floats);
      if (dtype == DType::complex64) parts.push_back(spread_floats(*shape, position + 1));
    }
  }

  /// The float outputs, with a complex one as two.
  Tensors operator()(const Tensors& given) const {
    Tensors inputs = inputs_;
    auto part = given.begin();
    for (const std::size_t position : varied_) {
      const Tensor& first = *part++;
      inputs[position] = inputs[position].dtype() == DType::complex64 ? complex(first, *part++) : first;
    }
    if (op_) return {op_(inputs)};
    Tensors outputs;
    for (const Tensor& y : apply_call({kernel_, inputs, attrs_, gpu()})) {
      if (y.dtype() == DType::float32) outputs.push_back(y);
      if (y.dtype() == DType::complex64) outputs.insert(outputs.end(), {real(y), imag(y)});
    }
    return outputs;
  }

  Tensors parts;

 private:
  static bool is_differentiable(const Tensor& x) { return (kFloat | kComplex).contains(x.dtype()); }

  bool has_gradient(std::size_t position) const {
    return kernel_.gradients.empty() || kernel_.gradient_at(position) != nullptr;
  }

  const OpDef& kernel_;
  std::function<Tensor(const Tensors&)> op_;
  std::any attrs_;
  Tensors inputs_;
  std::vector<std::size_t> varied_;
};

std::vector<std::string_view> registered_names() {
  std::vector<std::string_view> names;
  for (const auto& [name, op] : builtin_registry()) names.push_back(name);
  return names;
}

/// What differentiating the kernel really gives.
GradientKind observed_gradient(const KernelUnderTest& function) try {
  if (function.parts.empty()) return GradientKind::none;
  Tensors dys;
  for (const Tensor& y : function(function.parts)) dys.push_back(spread_floats(y.shape(), dys.size()));
  if (dys.empty()) return GradientKind::none;
  for (const Tensor& dx : vjp(function, function.parts, dys)) {
    if (!matches(dx, Array{dx.shape()}, {0, 0})) return GradientKind::full;
  }
  return GradientKind::zero;
} catch (const Error& error) {
  if (error.code() != ErrorCode::unimplemented) throw;
  return GradientKind::none;
}

}  // namespace

TEST_CASE("every gradient in the registry matches finite differences, and is the same when traced",
          "[property][grad]") {
  const OpDef& kernel = *builtin_registry().at(GENERATE(from_range(registered_names())));
  INFO(kernel.name << "; a kernel that needs attrs or other inputs has a row in kernel_examples");
  if (kernel.inputs.empty()) {
    CHECK(kernel.gradient_kind() == GradientKind::none);
    return;
  }
  const KernelUnderTest function{kernel};
  // It is the gradient column of docs/ops.md.
  REQUIRE(kernel.gradient_kind() == observed_gradient(function));
  // A straight-through estimate is by design not the slope.
  if (kernel.gradient_kind() == GradientKind::none || kernel.name == "_StraightThrough") return;
  const std::size_t outputs = function(function.parts).size();
  for (std::size_t i = 0; i < outputs; ++i) {
    CHECK(check_gradients([&](const Tensors& parts) { return function(parts)[i]; }, function.parts, {.samples = 6}));
  }

  std::vector<Variable> variables;
  for (const Tensor& part : function.parts) variables.emplace_back(part);
  const auto of_variables = [&] { return function({variables.begin(), variables.end()}); };
  const auto traced = [&] {
    return trace_model(gpu(), std::vector<TensorSpec>{}, [&](const Tensors&, nn::Mode) { return of_variables(); });
  };
  // The other ops that read back do so only for their indices, which are constants here.
  if (kernel.name == "Unique" || kernel.name == "RaggedRange") {
    CHECK(refuses(traced, {"trace_model", "needs the values"}));
  } else {
    check_against_eager(traced(), {}, of_variables);
  }
}

}  // namespace fragflow::test
