#include "base/errors.h"
#include "base/handles.h"
#include "fragflow/interop.h"
#include "runtime/backend/storage.h"
#include "runtime/backend/tensors.h"

namespace fragflow {

struct ReadbackState {
  /// A tensor that no op sees, so no repacked copy takes the place of its storage.
  Tensor source;
  std::shared_ptr<gl::Download> download;
};

Readback::Readback(const Tensor& tensor) {
  const Backend::Scope scope{tensor.backend()};
  const Tensor source = view_as(tensor, tensor.shape());
  const std::shared_ptr<Storage>& storage = TensorData::of(source).stored();
  state_ = std::make_shared<ReadbackState>(ReadbackState{source, storage ? storage->start_download() : nullptr});
}

const Tensor& Readback::source() const { return held_by(state_, "a Readback").source; }

bool Readback::ready() const {
  const Backend backend = source().backend();
  const Backend::Scope scope{backend};
  return state_->download == nullptr || Engine::of(backend).context.has_arrived(*state_->download);
}

}  // namespace fragflow
