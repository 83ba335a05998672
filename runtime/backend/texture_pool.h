#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "fragflow/backend.h"
#include "gl/context.h"

namespace fragflow {

/// Reuses textures of equal size, and keeps all of them within the memory limit.
class TexturePool {
 public:
  /// Textures of one kind can stand in for each other.
  struct Kind {
    gl::TextureSpec spec;
    /// A run that is spread over frames has textures of its own. Otherwise, how many are needed would depend on where
    /// its slices happen to end.
    bool is_queued = false;

    auto operator<=>(const Kind&) const = default;  // NOLINT(modernize-use-nullptr): a false alarm.
  };

  /// A limit of 0 is none.
  TexturePool(gl::Context& context, std::int64_t limit) : context_{context}, limit_{limit} {}

  /// Needs a scope. It gives up idle textures before it throws `resource_exhausted`.
  std::shared_ptr<gl::Texture> acquire(const Kind& kind);
  /// May be called on any thread.
  void release(const Kind& kind, std::shared_ptr<gl::Texture> texture);
  void free_idle();

  /// Fills in the figures on textures.
  void report(Statistics& statistics) const;

 private:
  struct Idle {
    Kind kind;
    std::shared_ptr<gl::Texture> texture;
  };
  using IdleList = std::list<Idle>;

  std::shared_ptr<gl::Texture> create(const gl::TextureSpec& spec);
  /// Deletes the longest idle textures until at most `bytes` of them are left.
  void trim_idle(std::int64_t bytes);

  gl::Context& context_;
  const std::int64_t limit_;
  mutable std::mutex mutex_;
  /// Oldest first, in the list and among equal keys of the map.
  IdleList idle_;
  std::multimap<Kind, IdleList::iterator> idle_by_kind_;
  std::int64_t live_bytes_ = 0;
  std::int64_t idle_bytes_ = 0;
  std::int64_t peak_live_bytes_ = 0;
  std::int64_t peak_bytes_ = 0;
  std::int64_t created_ = 0;
};

}  // namespace fragflow
