// Follows a face with two of MediaPipe's networks, and draws its 468 landmarks. No value comes back to the host.
//
// The detector runs a slice at a time, over several frames. The landmark model runs on each frame, on a turned crop
// around where the face just was or, once it has lost that, around the detector's latest box.

#include <fmt/core.h>

#include <algorithm>
#include <numbers>
#include <stdexcept>
#include <utility>

#include "fragflow/fragflow.h"
#include "samples/desktop/footage.h"
#include "samples/desktop/marks.h"

namespace {

using namespace fragflow;
using samples::Marks;
using Milliseconds = std::chrono::duration<double, std::milli>;

struct Settings {
  std::string detector;
  std::string landmarks;
  double budget = 4;
  samples::FootageSettings footage{640, 480, "/usr/lib/python3/dist-packages/imageio/resources/images/astronaut.png"};
  samples::WindowSettings window;
};

Tensor unit_square(const Backend& gpu) { return gpu.tensor({4, 2}, {0.0F, 0.0F, 1.0F, 0.0F, 1.0F, 1.0F, 0.0F, 1.0F}); }

/// The square of the frame to crop to, from points of a view: a face's middle `[1, 2]`, its side `[1, 1]`, and its eyes
/// `[2, 2]`, which the crop will show level.
Tensor face_region(const FrameView& view, const Tensor& middle, const Tensor& side, const Tensor& eyes) {
  constexpr float kMargin = 1.5F;
  const Tensor beside = middle + pad(kMargin * side, {{0, 0}, {0, 1}});
  const Tensors points = unstack(view.points_to_frame(concat({middle, beside, eyes})));
  const Tensor width = sqrt(sum(square(points[1] - points[0]), 0, true));
  const Tensors across = split(points[3] - points[2], 2);
  return concat({points[0], width, width, atan2(across[1], across[0])});
}

/// BlazeFace for short range. For each anchor it gives a box's middle and size, and six points, the eyes first.
class Detector {
 public:
  static constexpr int kSide = 128;

  explicit Detector(const Model& model)
      : model_{model}, anchors_{anchors(model.backend())}, region_{model.backend().zeros({5})} {}

  /// The crop for the largest face of the last run that has ended. It has no area if there was none.
  const Tensor& region() const { return region_; }

  /// Goes on with its run, or starts one on this frame. It says whether one has ended.
  bool advance(const InputFrame& frame, Milliseconds budget, const Marks& box) {
    // Only the frame's size matters to the way back, so the view of a later one will do.
    const FrameView view{frame, {.size = kSide, .fit = FrameFit::letterbox}};
    if (!run_) run_ = model_.start({view.pixels({.normalization = {{127.5F}, {127.5F}}, .antialias = true})});
    if (!run_->advance(budget)) return false;
    const Tensors outputs = std::exchange(run_, std::nullopt)->outputs();
    take_largest_face(view, squeeze(outputs[0]), squeeze(outputs[1]), box);
    return true;
  }

 private:
  /// Two in each cell of a 16 x 16 grid, and six in each of an 8 x 8 one.
  static Tensor anchors(const Backend& gpu) {
    std::vector<float> middles;
    for (const auto& [cells, count] : {std::pair{16, 2}, std::pair{8, 6}}) {
      for (int anchor = 0; anchor < cells * cells * count; ++anchor) {
        for (const int cell : {anchor / count % cells, anchor / count / cells}) {
          middles.push_back((static_cast<float>(cell) + 0.5F) * kSide / static_cast<float>(cells));
        }
      }
    }
    return gpu.tensor({static_cast<int>(middles.size()) / 2, 2}, middles);
  }

  void take_largest_face(const FrameView& view, const Tensor& found, const Tensor& logits, const Marks& box) {
    const Tensor middles = slice(found, {0, 0}, {-1, 2}) + anchors_;
    const Tensor sizes = slice(found, {0, 2}, {-1, 2});
    const Tensor boxes = concat({middles - sizes / 2, middles + sizes / 2}, 1);
    const Tensor faces =
        padded_non_max_suppression(boxes, logits, {.max_output_size = 4, .iou_threshold = 0.3F, .score_threshold = 0})
            .indices;
    const Tensor sides = max(gather(sizes, faces), 1, true);
    const Tensor face = gather(faces, argmax(sides, 0));
    const Tensor eyes = reshape(slice(gather(found, face), {0, 4}, {1, 4}), {2, 2}) + gather(anchors_, face);
    region_ = face_region(view, gather(middles, face), max(sides, 0, true), eyes);
    box.set(view.points_to_frame(gather(middles, face) + gather(sizes, face) * (corners_ - 0.5F)));
  }

  Model model_;
  Tensor anchors_;
  Tensor corners_ = unit_square(model_.backend());
  Tensor region_;
  std::optional<PendingRun> run_;
};

/// The face mesh. It gives x, y and depth for each landmark, and the logit of there being a face.
class Tracker {
 public:
  static constexpr int kSide = 192;
  static constexpr int kLandmarks = 468;

  explicit Tracker(const Model& model)
      : model_{model},
        eye_corners_{model.backend().tensor({2}, {33, 263})},
        crop_corners_{unit_square(model.backend()) * kSide},
        region_{model.backend().zeros({5})},
        has_face_{model.backend().scalar(false)} {}

  /// Sets the marks, and gives the crop.
  Tensor track(const InputFrame& frame, const Tensor& detected, const Marks& landmarks, const Marks& outline) {
    const FrameView view{frame, {.size = kSide, .region = where(has_face_, region_, detected)}};
    Tensor crop = view.pixels({.antialias = true});
    const Tensors outputs = model_.run(Tensors{crop});
    const Tensor points = slice(reshape(outputs[0], {kLandmarks, 3}), {0, 0}, {-1, 2});
    const Tensor low = min(points, 0, true);
    const Tensor high = max(points, 0, true);
    region_ = face_region(view, (low + high) / 2, max(high - low, 1, true), gather(points, eye_corners_));
    has_face_ = squeeze(outputs[1]) > 0;

    constexpr float kOffScreen = -100;
    landmarks.set(where(has_face_, view.points_to_frame(points), kOffScreen));
    outline.set(where(has_face_, view.points_to_frame(crop_corners_), kOffScreen));
    return crop;
  }

  /// Waits for the GPU.
  std::string describe() const {
    if (!has_face_.item<bool>()) return "no face";
    const std::vector<float> region = region_.to_vector();
    return fmt::format("a face at ({:.0f}, {:.0f}), turned by {:.0f} degrees", region[0], region[1],
                       region[4] * 180 / std::numbers::pi);
  }

 private:
  Model model_;
  Tensor eye_corners_;
  Tensor crop_corners_;
  Tensor region_;
  Tensor has_face_;
};

void track(const samples::Setup& setup, const Settings& settings) {
  if (settings.detector.empty() || settings.landmarks.empty()) {
    throw std::runtime_error{"give --detector and --landmarks, or let `samples/run track` fetch them"};
  }
  const int width = settings.footage.width;
  const int height = settings.footage.height;
  const Milliseconds budget{settings.budget};
  samples::Window window{"fragflow: tracking a face", width, height, settings.window};
  const samples::Surface screen{width, height};
  const Marks landmarks{Tracker::kLandmarks, Marks::Style::dots, {0.2F, 1, 0.4F}};
  const Marks outline{4, Marks::Style::outline, {1, 0.85F, 0.3F}};
  const Marks box{4, Marks::Style::outline, {0.2F, 0.5F, 1}};
  const Backend gpu{samples::Window::adopting(setup.backend)};

  samples::Footage footage{gpu, settings.footage};
  if (!settings.footage.from_stdin) footage.set_picture(load_image(gpu, settings.footage.picture));
  window.on_drop = [&](const std::filesystem::path& path) { footage.set_picture(load_image(gpu, path)); };
  const auto prepared = [&](const std::string& path, int side) {
    Model model = Model::load(gpu, path);
    const PendingRun preparing = model.start_preparing({{1, side, side, 3}});
    window.wait_for(screen, [&] { return preparing.advance(budget); });
    return model;
  };
  Detector detector{prepared(settings.detector, Detector::kSide)};
  Tracker tracker{prepared(settings.landmarks, Tracker::kSide)};

  const auto work_on = [&](const InputFrame& frame) {
    const Backend::Scope scope{gpu};
    const bool has_detected = detector.advance(frame, budget, box);
    const Tensor crop = tracker.track(frame, detector.region(), landmarks, outline);
    const int inset = std::max(1, std::min(width, height) / 4);
    to_texture(samples::whole_picture(frame), screen.texture());
    to_texture(crop, screen.texture(), {.region = TextureRegion{width - inset, height - inset, inset, inset}});
    return has_detected;
  };
  // The first frame lasts for two detections, and so meets all that a later one will.
  int detections_to_wait_for = 2;
  window.run(gpu, screen, [&] {
    const std::optional<InputFrame> frame = footage.next();
    if (!frame) return false;
    window.wait_for(screen, [&] { return (detections_to_wait_for -= work_on(*frame) ? 1 : 0) <= 0; });
    for (const Marks* marks : {&box, &outline, &landmarks}) marks->draw(screen);
    footage.count_frame();
    return true;
  });
  footage.report();
  fmt::print("The last frame has {}\n", tracker.describe());
}

}  // namespace

int main(int argc, char** argv) {
  Settings settings;
  const std::vector<samples::Flag> flags = settings.window.flags(settings.footage.flags({
      {"--detector", &settings.detector, "MediaPipe's face_detection_short_range.tflite"},
      {"--landmarks", &settings.landmarks, "MediaPipe's face_landmark.tflite"},
      {"--budget", &settings.budget, "The detector's milliseconds in each frame"},
  }));
  return samples::run_sample(argc, argv, "Tracks the landmarks of a face in video.", flags,
                             [&](const samples::Setup& setup) { track(setup, settings); });
}
