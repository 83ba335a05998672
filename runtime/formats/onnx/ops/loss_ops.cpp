#include <optional>
#include <string_view>

#include "fragflow/elementwise.h"
#include "fragflow/indexing.h"
#include "fragflow/normalization.h"
#include "fragflow/reduce.h"
#include "fragflow/shaping.h"
#include "runtime/formats/common/axes.h"
#include "runtime/formats/onnx/ops/op_table.h"
#include "runtime/ops/moving.h"

namespace fragflow {
namespace {

class LikelihoodLoss {
 public:
  explicit LikelihoodLoss(const OnnxNode& node)
      : reduction_{node.choice("reduction", {"mean", "sum", "none"})}, ignored_{node.find<int>("ignore_index")} {}

  /// `logs` is `[batch, classes, ...]`. The weights, one for each class, may be undefined.
  Tensor operator()(const Tensor& logs, const Tensor& labels, const Tensor& class_weights) const {
    const Shape& shape = logs.shape();
    expect_min_rank("the input", shape, 2);
    expect_shape("the target", labels, join_shapes({{shape[0]}, axes_of(shape, 2)}));
    if (class_weights.defined()) expect_shape("the weight", class_weights, {shape[1]});
    // No class is -1, and gathering it gives 0.
    const Tensor counted = ignored_ ? where(labels == *ignored_, -1, labels) : labels;
    const Tensor weights = gather(class_weights.defined() ? class_weights : logs.backend().ones({shape[1]}), counted);
    const Tensor classes = ending_at_axis(logs.backend().arange(0, shape[1], 1, DType::int32), 1, logs.rank());
    const Tensor losses = -sum(where(classes == expand_dims(counted, 1), logs, 0), 1) * weights;
    if (reduction_ == "none") return losses;
    return reduction_ == "sum" ? sum(losses) : sum(losses) / sum(weights);
  }

 private:
  std::string_view reduction_;
  std::optional<int> ignored_;
};

}  // namespace

void add_loss_ops(OnnxTable& table) {
  table.add_with_attrs("NegativeLogLikelihoodLoss", {2, 3}, [](const OnnxNode& node) -> OnnxOp {
    return [loss = LikelihoodLoss{node}](const OpInputs& in) { return loss(in[0], in[1], in.optional(2)); };
  });
  table.add_with_attrs("SoftmaxCrossEntropyLoss", {2, 3}, [](const OnnxNode& node) -> OnnxOp {
    return [loss = LikelihoodLoss{node}](const OpInputs& in) {
      const Tensor logs = log_softmax(in[0], 1);
      return Tensors{loss(logs, in[1], in.optional(2)), logs};
    };
  });
}

}  // namespace fragflow
