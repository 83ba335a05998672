#include "runtime/backend/texture_pool.h"

#include <algorithm>

#include "base/errors.h"
#include "platform/process.h"

namespace fragflow {
namespace {

// A step's textures differ in size, so reusing all of them takes more room than the step's peak.
constexpr std::int64_t kIdleAllowance = std::int64_t{64} << 20;
constexpr std::int64_t kIdlePerPeak = 2;
constexpr std::size_t kMaxIdleTextures = 8192;

}  // namespace

std::shared_ptr<gl::Texture> TexturePool::acquire(const Kind& kind) {
  const gl::TextureSpec& spec = kind.spec;
  const std::lock_guard lock{mutex_};
  std::shared_ptr<gl::Texture> texture;
  if (auto [first, last] = idle_by_kind_.equal_range(kind); first != last) {
    // The newest is the likeliest to be in a cache.
    texture = std::move((--last)->second->texture);
    idle_.erase(last->second);
    idle_by_kind_.erase(last);
    idle_bytes_ -= spec.bytes();
  } else {
    texture = create(spec);
  }
  live_bytes_ += spec.bytes();
  peak_live_bytes_ = std::max(peak_live_bytes_, live_bytes_);
  peak_bytes_ = std::max(peak_bytes_, live_bytes_ + idle_bytes_);
  return texture;
}

std::shared_ptr<gl::Texture> TexturePool::create(const gl::TextureSpec& spec) {
  std::int64_t room = kIdleAllowance + kIdlePerPeak * peak_live_bytes_;
  if (limit_ != 0) room = std::min(room, limit_ - live_bytes_ - spec.bytes());
  if (room < 0) {
    throw resource_exhausted("a texture of {} bytes does not fit: {} are in use, and the memory limit is {}",
                             spec.bytes(), live_bytes_, limit_);
  }
  trim_idle(room);
  std::shared_ptr<gl::Texture> texture;
  try {
    texture = context_.create_texture(spec);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::resource_exhausted || idle_.empty()) throw;
    trim_idle(0);
    texture = context_.create_texture(spec);
  }
  ++created_;
  return texture;
}

void TexturePool::trim_idle(std::int64_t bytes) {
  while (idle_bytes_ > bytes || idle_.size() > kMaxIdleTextures) {
    idle_bytes_ -= idle_.front().kind.spec.bytes();
    idle_by_kind_.erase(idle_by_kind_.lower_bound(idle_.front().kind));
    idle_.pop_front();
  }
}

void TexturePool::release(const Kind& kind, std::shared_ptr<gl::Texture> texture) {
  if (platform::is_forked_child()) return;  // One of the parent's threads may have held the lock.
  const std::lock_guard lock{mutex_};
  idle_by_kind_.emplace(kind, idle_.insert(idle_.end(), {kind, std::move(texture)}));
  live_bytes_ -= kind.spec.bytes();
  idle_bytes_ += kind.spec.bytes();
}

void TexturePool::free_idle() {
  const std::lock_guard lock{mutex_};
  trim_idle(0);
}

void TexturePool::report(Statistics& statistics) const {
  const std::lock_guard lock{mutex_};
  statistics.live_bytes = live_bytes_;
  statistics.idle_bytes = idle_bytes_;
  statistics.peak_bytes = peak_bytes_;
  statistics.textures_created = created_;
}

}  // namespace fragflow
