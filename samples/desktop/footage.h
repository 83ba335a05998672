#pragma once

#include <memory>
#include <optional>

#include "fragflow/frames.h"
#include "samples/desktop/window.h"

namespace samples {

struct FootageSettings {
  int width = 0;
  int height = 0;
  std::string picture{};
  bool from_stdin = false;
  std::string format = "rgb24";
  bool is_bt709 = false;

  /// `others`, and the flags that set these.
  std::vector<Flag> flags(std::vector<Flag> others);
};

/// The frames of a sample: a moving view of a picture, or raw video from standard input.
class Footage {
 public:
  Footage(fragflow::Backend gpu, FootageSettings settings);

  /// Takes `[height, width, 3]`, from 0 to 1.
  void set_picture(const fragflow::Tensor& image);
  const fragflow::GlTexture& picture() const { return picture_->texture(); }

  /// Absent once the video has ended. Call it outside a `Backend::Scope`.
  std::optional<fragflow::InputFrame> next();
  /// Call it after the work for each frame.
  void count_frame();
  /// Prints what the frames after the first have cost.
  void report() const;

 private:
  std::optional<fragflow::InputFrame> read();

  fragflow::Backend gpu_;
  FootageSettings settings_;
  std::unique_ptr<Surface> picture_;
  Surface view_;
  std::vector<std::uint8_t> bytes_;
  int frames_ = 0;
  fragflow::Statistics first_;
  fragflow::Statistics last_;
};

/// All of a frame, as `[1, height, width, 3]` from 0 to 1.
fragflow::Tensor whole_picture(const fragflow::InputFrame& frame);

}  // namespace samples
