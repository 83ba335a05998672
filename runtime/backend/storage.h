#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "glsl/layout.h"
#include "runtime/backend/engine.h"

namespace fragflow {

/// A pooled texture, and how values lie in it. Once written, it never changes.
class Storage {
 public:
  /// Needs a scope. Floats take the backend's precision, unless `full_precision` or a `FullPrecision` says otherwise.
  Storage(Engine& engine, const glsl::Layout& layout, bool holds_integers, bool full_precision = false);
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  const glsl::Placement& placement() const { return placement_; }
  const gl::Texture& texture() const { return *texture_; }
  gl::Format format() const { return spec_.format; }
  /// The rows of a page that hold values.
  int rows_in_page(int page) const;

  /// Moves the row-major 32-bit words to or from the GPU. Both need a scope.
  void upload(const void* words);
  void download(void* words) const;
  /// Queues a transfer without waiting. For as long as the result is held, `download` takes its values from there.
  std::shared_ptr<gl::Download> start_download();

 private:
  /// Calls `transfer(layer, rows, first word)` for each page of a plane.
  template <typename Transfer>
  void for_each_page(int plane, std::vector<std::int32_t>& texels, Transfer transfer) const;

  std::shared_ptr<Engine> engine_;
  glsl::Placement placement_;
  gl::TextureSpec spec_;
  std::shared_ptr<gl::Texture> texture_;
  std::weak_ptr<gl::Download> started_download_;
};

/// One plane, with texels along the last axis that is longer than 1.
glsl::Layout plain_layout(const Shape& shape);

/// What a `Tensor` points to.
struct TensorData {
  /// Throws for an undefined tensor.
  static TensorData& of(const Tensor& tensor);
  /// A new tensor, with an id of its own.
  static Tensor make(Engine& engine, Shape shape, DType dtype, std::shared_ptr<Storage> storage);

  std::shared_ptr<Engine> engine;
  Shape shape;
  DType dtype;
  /// What the tape knows the tensor by.
  std::uint64_t id;
  /// Null if the tensor is empty. Under the engine's mutex, a repacked copy may take its place.
  std::shared_ptr<Storage> storage;
};

}  // namespace fragflow
