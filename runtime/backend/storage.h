#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "glsl/layout.h"
#include "runtime/backend/engine.h"
#include "runtime/backend/host_tensor.h"
#include "runtime/backend/width.h"

namespace fragflow {

class PendingDraw;

/// No tensor's texture is narrower, in texels.
inline constexpr int kLeastTextureWidth = 4;

/// Gives the next `count` row-major 32-bit words of a tensor. They need last only until it is called again.
using WordSource = std::function<const void*(std::size_t count)>;

/// `upload_words` for values that are never all in host memory.
Tensor upload_streamed(const Backend& backend, const Shape& shape, DType dtype, const WordSource& next_words,
                       Width width);

/// A pooled texture, and how values lie in it. Once written, it never changes.
class Storage {
 public:
  /// How the values get there. A repacked copy may stay for long, so it wastes no room to be drawn faster.
  enum class Filling { upload, repack, draw };

  /// Needs a scope. In a rehearsal or a `DrawQueue`, only an upload gets its texture at once.
  Storage(Engine& engine, const glsl::Layout& layout, gl::Format format, Filling filling = Filling::upload);
  ~Storage();
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  const glsl::Placement& placement() const { return placement_; }
  const gl::Texture& texture();
  const gl::TextureSpec& spec() const { return kind_.spec; }
  gl::Format format() const { return spec().format; }
  /// The rows of a page that hold values.
  int rows_in_page(int page) const;

  /// Moves the row-major 32-bit words to or from the GPU. Both need a scope.
  void upload(const WordSource& next_words);
  void download(void* words);
  /// Queues a transfer without waiting. For as long as the result is held, `download` takes its values from there.
  std::shared_ptr<gl::Download> start_download();

 private:
  std::shared_ptr<Engine> engine_;
  glsl::Placement placement_;
  TexturePool::Kind kind_;
  std::shared_ptr<gl::Texture> texture_;
  std::weak_ptr<gl::Download> started_download_;

 public:
  /// The draw that has yet to write it, if that was put off. It comes last, as it must go before the engine does.
  std::shared_ptr<PendingDraw> pending;
};

/// What a tensor of a real dtype is stored in.
gl::Format format_for(const Engine& engine, DType dtype, Width width);

/// One plane, with texels along the last axis that is longer than 1.
glsl::Layout plain_layout(const Shape& shape);

/// What a `Tensor` points to.
struct TensorData {
  /// Throws for an undefined tensor.
  static TensorData& of(const Tensor& tensor);
  /// A new tensor, with an id of its own unless `data` has one.
  static Tensor make(TensorData data);

  /// How many tensors point to the same data.
  static long owners(const Tensor& tensor) { return tensor.data_.use_count(); }

  /// The texture, null if the tensor is empty. A host tensor is uploaded first; a symbol throws `NeedsValues`.
  const std::shared_ptr<Storage>& stored();

  enum class Place : std::uint8_t {
    device,
    host,    ///< A constant or a shape of a graph, uploaded only if a shader needs it.
    graph,   ///< A symbol, which stands for an edge while a graph is traced.
    object,  ///< No array, but its attachment: a graph's list of tensors.
  };

  /// Null only where a graph is worked on without a GPU.
  std::shared_ptr<Engine> engine;
  Shape shape;
  DType dtype = DType::float32;
  Width width = Width::full;
  Place place = Place::device;
  /// Under the engine's mutex, a repacked copy may take its place.
  std::shared_ptr<Storage> storage{};
  /// The values of a host tensor, or of one that `host_values` has read back.
  std::shared_ptr<const HostTensor> host{};
  std::any attachment{};
  /// What recorders know the tensor by.
  std::uint64_t id = 0;
};

}  // namespace fragflow
