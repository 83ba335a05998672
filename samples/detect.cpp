// Finds objects in a photograph with a published detector, and draws a labelled box round each.
// By default `samples/run detect` fetches Coral's MobileNet SSD v2, which knows COCO's classes, and takes NASA's
// portrait of Eileen Collins from Debian's python3-imageio.

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <stdexcept>

#include "fragflow/fragflow.h"
#include "samples/common/canvas.h"
#include "samples/common/image_model.h"
#include "samples/common/sample.h"

namespace {

using namespace fragflow;
using samples::Canvas;

struct Settings {
  std::string model;
  std::string labels;
  std::string picture = "/usr/lib/python3/dist-packages/imageio/resources/images/astronaut.png";
  double threshold = 0.4;
};

/// Where a detector has each of its outputs. TensorFlow 1 and 2 export them in different orders.
struct OutputOrder {
  int boxes, classes, scores, count;
};

OutputOrder order_of(const Tensors& outputs) {
  for (const OutputOrder order : {OutputOrder{0, 1, 2, 3}, OutputOrder{1, 3, 0, 2}}) {
    if (outputs.size() != 4) break;
    const std::int64_t most = outputs[order.scores].elements();
    if (outputs[order.boxes].elements() == 4 * most && outputs[order.classes].elements() == most) return order;
  }
  throw std::runtime_error{"the model must give boxes, classes, scores and their count"};
}

void draw_box(Canvas& canvas, int left, int top, int right, int bottom, const std::string& title, int number) {
  constexpr std::array<Canvas::Color, 4> kColors{{Canvas::kGreen, Canvas::kRed, {0.4F, 0.7F, 1}, {1, 0.85F, 0.3F}}};
  constexpr int kEdge = 3;
  const Canvas::Color& color = kColors[number % kColors.size()];
  canvas.fill(left, top, right, top + kEdge, color);
  canvas.fill(left, bottom - kEdge, right, bottom, color);
  canvas.fill(left, top, left + kEdge, bottom, color);
  canvas.fill(right - kEdge, top, right, bottom, color);
  canvas.fill(left, top, left + Canvas::text_width(title) + 4 * kEdge, top + Canvas::kLine + kEdge, color);
  canvas.draw_text(left + 2 * kEdge, top + 2 * kEdge, title, {0, 0, 0});
}

void detect(const Backend& gpu, const Settings& settings, const std::filesystem::path& output) {
  const samples::ImageModel detector{Model::load(gpu, settings.model)};
  const Model& model = detector.model();
  const Tensor picture = load_image(gpu, settings.picture);
  const int height = picture.shape()[0];
  const int width = picture.shape()[1];
  const Shape& wanted = detector.shape();
  const Extent2 size{wanted[1] < 0 ? height : wanted[1], wanted[2] < 0 ? width : wanted[2]};
  const Tensor input = detector.input_for(resize_bilinear(expand_dims(picture), size, {.half_pixel_centers = true}));

  model.prepare({input.shape()});
  const auto start = std::chrono::steady_clock::now();
  const Tensors found = model.run(Tensors{input});
  const OutputOrder order = order_of(found);
  const std::vector<float> boxes = found[order.boxes].to_vector();  // Top, left, bottom and right, from 0 to 1.
  const std::vector<float> classes = found[order.classes].to_vector();
  const std::vector<float> scores = found[order.scores].to_vector();
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  fmt::print("Ran on {} x {} pixels in {:.0f} ms\n", size[1], size[0], time.count());

  const std::vector<std::string> labels =
      settings.labels.empty() ? model.labels(model.outputs()[order.classes].name) : load_labels(settings.labels);
  Canvas canvas{picture};
  const int count = std::min(static_cast<int>(found[order.count].item()), static_cast<int>(scores.size()));
  for (int i = 0; i < count; ++i) {
    if (scores[i] < settings.threshold) continue;
    const auto pixel = [&](int side, int length) {
      return static_cast<int>(std::clamp(boxes[4 * i + side], 0.0F, 1.0F) * static_cast<float>(length));
    };
    const int number = std::max(static_cast<int>(classes[i]), 0);
    const bool is_named = number < std::ssize(labels) && !labels[number].empty();
    const std::string title =
        fmt::format("{} {:.0f}%", is_named ? labels[number] : fmt::format("class {}", number), 100 * scores[i]);
    fmt::print("{} from ({}, {}) to ({}, {})\n", title, pixel(1, width), pixel(0, height), pixel(3, width),
               pixel(2, height));
    draw_box(canvas, pixel(1, width), pixel(0, height), pixel(3, width), pixel(2, height), title, i);
  }
  canvas.save(gpu, output / "detected.png");
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  const std::vector<samples::Flag> flags = {
      {"--model", &settings.model, "A detector that gives boxes, classes, scores and their count"},
      {"--labels", &settings.labels, "The names of its classes, if its file has none"},
      {"--picture", &settings.picture, "An image file"},
      {"--threshold", &settings.threshold, "The least score to draw"}};
  return samples::run_sample(argc, argv, "Finds objects in a photograph.", flags, [&](const samples::Setup& setup) {
    if (settings.model.empty()) throw std::runtime_error{"give --model, or let `samples/run detect` fetch one"};
    detect(Backend{setup.backend}, settings, setup.output);
  });
}
