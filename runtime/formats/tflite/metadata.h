#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fragflow {

/// What a TensorFlow Lite file says of the inputs and outputs of subgraph 0, with one entry for each.
struct TfliteMetadata {
  struct Input {
    /// The value is (pixel - mean) / deviation, for pixels of 0 to 255. Each list has one number, or one for each
    /// channel. Both are empty if the file does not say.
    std::vector<float> means{};
    std::vector<float> deviations{};
    /// The model takes round(value / scale) + zero_point. The scale is 0 if the input is not quantised.
    float scale = 0;
    int zero_point = 0;
    /// The range of an integer input's type.
    int least = 0;
    int most = 0;
  };

  std::vector<Input> inputs{};
  /// The name of each output's labels in the zip archive at the end of the file, or "".
  std::vector<std::string> label_files{};
};

TfliteMetadata read_tflite_metadata(std::string_view bytes);

}  // namespace fragflow
