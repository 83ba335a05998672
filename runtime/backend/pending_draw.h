#pragma once

#include <memory>
#include <vector>

#include "runtime/backend/bound_draw.h"

namespace fragflow {

/// A draw that is put off. Its outputs own it until it is done, and get their textures only when it starts, so a run
/// that is put off takes no more memory than any other. All but the destructor needs a scope.
class PendingDraw {
 public:
  PendingDraw(Engine& engine, DrawCall call, Storages sources, const Storages& outputs);

  const DrawCall& call() const { return call_; }
  const Storages& sources() const { return sources_; }
  /// None once it is done, or nobody holds an output.
  int strips_left() const;

  /// Draws the first strips only to time them: they will be drawn again. No source may be pending.
  void try_strips(int count);
  /// Draws the next strips. No source may be pending.
  void draw_strips(int count);

 private:
  struct Output {
    std::weak_ptr<Storage> storage;
    glsl::Layout layout;
    gl::Format format;
  };

  Storages targets() const;

  Engine& engine_;
  DrawCall call_;
  Storages sources_;
  std::vector<Output> outputs_;
  int drawn_ = 0;
};

/// Draws whatever is still pending of a storage's values, and of those that they follow from. Needs a scope.
void complete(Storage& storage);

}  // namespace fragflow
