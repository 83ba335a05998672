#include "runtime/formats/file_kind.h"

#include <algorithm>
#include <string>

#include "base/errors.h"
#include "base/paths.h"
#include "base/text.h"
#include "runtime/formats/onnx/onnx.h"
#include "runtime/formats/tflite/tflite.h"

namespace fragflow {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kTorchExport = R"(torch.onnx.export(model.eval(), (example_input,), "model.onnx"))";

Error needs_converter(std::string_view what, std::string_view converter) {
  return invalid_argument(R"(is {}. Export it in Python: open("model.tflite", "wb").write(tf.{}.convert()))", what,
                          converter);
}

Error keras_file_error(std::string_view extension) {
  return needs_converter(
      fmt::format("a Keras {} file", extension),
      fmt::format(R"(lite.TFLiteConverter.from_keras_model(tf.keras.models.load_model("model{}")))", extension));
}

Error torch_file_error() {
  return invalid_argument("is a PyTorch file. Load it in Python, and export it: {}", kTorchExport);
}

std::string_view after_any(std::string_view text, std::string_view skipped) {
  return text.substr(std::min(text.find_first_not_of(skipped), text.size()));
}

/// The archives of Keras and PyTorch start with a small file that gives them away.
void refuse_other_archives(std::string_view head, std::string_view extension) {
  const auto holds = [&](std::string_view text) { return head.find(text) != std::string_view::npos; };
  if (holds("TFL3")) return;
  if (holds("keras_version") || extension == ".keras") throw keras_file_error(".keras");
  if (holds("data.pkl") || extension.starts_with(".pt")) throw torch_file_error();
}

void refuse_known_content(std::string_view head, std::string_view text) {
  if (head.empty()) throw invalid_argument("is empty, expected a model");
  if (head.starts_with("\x1F\x8B")) throw invalid_argument("is compressed with gzip. Unpack it first");
  if (text.starts_with("version https://git-lfs")) {
    throw invalid_argument("is a Git LFS pointer, not the model. Fetch that in its repository: git lfs pull");
  }
  if (const std::string start = in_lower_case(text.substr(0, 16));
      start.starts_with("<!doctype html") || start.starts_with("<html")) {
    throw invalid_argument("is an HTML page, not the model. Download the raw file");
  }
  if (head.starts_with("\x89HDF")) throw keras_file_error(".h5");
  if (head.starts_with("\x80\x02\x8A\x0A")) throw torch_file_error();
  if (head.size() > 8 && head.substr(4, 5) == "\0\0\0\0{"sv) {
    throw invalid_argument(
        "is a safetensors file, which holds weights but no network. Load it into its model in Python, and export that: "
        "{}",
        kTorchExport);
  }
  // Its schema's version, 1, where ONNX has a version of 3 or more.
  if (head.starts_with("\x08\x01\x12")) throw saved_model_error();
}

/// A GraphDef starts with a node, which starts with its name: field 1 of each, with a length between them.
bool starts_as_graph_def(std::string_view head) {
  if (!head.starts_with('\n')) return false;
  const auto last = std::find_if(head.begin() + 1, head.end(), [](unsigned char byte) { return byte < 0x80; });
  return head.end() - last > 2 && last[1] == '\n' && head.find('\x12') != std::string_view::npos;
}

}  // namespace

Error saved_model_error() {
  return needs_converter("a TensorFlow SavedModel", R"(lite.TFLiteConverter.from_saved_model("FOLDER"))");
}

ModelFileKind model_file_kind(std::string_view head, const std::filesystem::path& name) {
  head = head.substr(0, kModelHeadBytes);
  if (is_tflite(head)) return ModelFileKind::tflite;
  const std::string extension = in_lower_case(to_utf8(name.extension()));
  const std::string_view text = after_any(head.substr(head.starts_with("\xEF\xBB\xBF") ? 3 : 0), " \t\r\n");
  refuse_known_content(head, text);
  if (after_any(head, "\0"sv).starts_with("PK\x03\x04")) {
    refuse_other_archives(head, extension);
    return ModelFileKind::bundle;
  }
  if (starts_as_graph_def(head)) {
    throw needs_converter("a frozen TensorFlow graph",
                          R"(compat.v1.lite.TFLiteConverter.from_frozen_graph("model.pb", ["INPUT"], ["OUTPUT"]))");
  }
  if (text.starts_with('{')) return ModelFileKind::json;
  if (is_onnx(head)) return ModelFileKind::onnx;
  if (extension == ".json") return ModelFileKind::json;
  if (extension == ".pt" || extension == ".pth") throw torch_file_error();
  throw invalid_argument(
      "is no model, or is cut off or damaged: expected ONNX, TensorFlow Lite, a .task bundle or TensorFlow.js");
}

}  // namespace fragflow
