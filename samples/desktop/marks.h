#pragma once

#include <array>

#include "samples/desktop/window.h"

namespace samples {

/// Points that the application draws with its own GL, at places that never leave the GPU.
class Marks {
 public:
  enum class Style { dots, outline };

  Marks(int count, Style style, const std::array<float, 3>& colour);
  ~Marks();
  Marks(const Marks&) = delete;
  Marks& operator=(const Marks&) = delete;

  /// Takes `[count, 2]`, in the pixels of the screen.
  void set(const fragflow::Tensor& points) const;
  /// Call it outside a `Backend::Scope`.
  void draw(const Surface& screen) const;

 private:
  Surface places_;
  Style style_;
  GLuint program_ = 0;
  GLuint vertex_array_ = 0;
};

}  // namespace samples
