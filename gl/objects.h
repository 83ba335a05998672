#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "gl/context.h"
#include "gl/functions.h"
#include "platform/process.h"

namespace fragflow::gl {

enum class ObjectKind { texture, framebuffer, program, pipeline, shader, buffer, sampler, vertex_array, query, fence };

/// Objects that were dropped, and wait for their context to be current. Any thread may add to it.
class DeletionQueue {
 public:
  /// A fence's name is a pointer.
  using Objects = std::vector<std::pair<ObjectKind, std::uintptr_t>>;

  void add(ObjectKind kind, std::uintptr_t id) {
    if (platform::is_forked_child()) return;  // One of the parent's threads may have held the lock.
    const std::lock_guard lock{mutex_};
    objects_.emplace_back(kind, id);
    is_empty_ = false;
  }
  Objects take() {
    if (is_empty_) return {};
    const std::lock_guard lock{mutex_};
    is_empty_ = true;
    return std::exchange(objects_, {});
  }

 private:
  std::mutex mutex_;
  std::atomic<bool> is_empty_ = true;
  Objects objects_;
};

/// Owns one GL object, or none. Its queue outlives it.
class Handle {
 public:
  Handle() = default;
  Handle(DeletionQueue& queue, ObjectKind kind, GLuint id) : queue_{&queue}, kind_{kind}, id_{id} {}
  Handle(DeletionQueue& queue, GLsync fence)
      : queue_{&queue}, kind_{ObjectKind::fence}, id_{std::bit_cast<std::uintptr_t>(fence)} {}
  Handle(Handle&& other) noexcept : queue_{other.queue_}, kind_{other.kind_}, id_{std::exchange(other.id_, 0)} {}
  Handle& operator=(Handle other) noexcept {
    std::swap(queue_, other.queue_);
    std::swap(kind_, other.kind_);
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle() {
    if (id_ != 0) queue_->add(kind_, id_);
  }

  GLuint id() const noexcept { return static_cast<GLuint>(id_); }
  GLsync sync() const noexcept { return std::bit_cast<GLsync>(id_); }
  /// Gives the object up without deleting it.
  GLuint release() noexcept { return static_cast<GLuint>(std::exchange(id_, 0)); }

 private:
  DeletionQueue* queue_ = nullptr;
  ObjectKind kind_ = ObjectKind::texture;
  std::uintptr_t id_ = 0;
};

class Texture {
 public:
  /// Changing a framebuffer's attachments makes the driver validate it again, so each set of layers keeps its own.
  struct Framebuffer {
    int first_layer;
    int layers;
    Handle handle;
  };

  TextureSpec spec;
  Handle handle;
  mutable std::vector<Framebuffer> framebuffers;
};

class Fence {
 public:
  Handle handle;
};

class Download {
 public:
  struct Layer {
    Handle buffer;
    GLsizeiptr bytes;
  };

  std::vector<Layer> layers;
  std::shared_ptr<Fence> fence;
};

class Program {
 public:
  struct Uniform {
    GLint location;
    int relayed_at;
    /// The value in force. Linking sets every uniform to 0.
    std::array<std::int32_t, 16> words{};
  };

  /// What it keeps until it is linked.
  struct Linking {
    ProgramSource source;
    /// None if it came from the disk cache.
    Handle shader{};
  };

  Handle handle;
  /// For a fragment shader with relayed uniforms: joins it to the vertex program.
  Handle pipeline;
  bool computes = false;
  /// The program that has `kRelayedUniform`, or 0, and its location there.
  GLuint relay = 0;
  GLint relay_location = -1;
  std::optional<Linking> linking;
  /// For each input, as in `InputSource`.
  std::vector<int> image_units;
  std::vector<Uniform> uniforms;
};

}  // namespace fragflow::gl
