#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/backend/host_tensor.h"

namespace fragflow {

/// A TensorList, or the flow of a TensorArray. An item that was never written is undefined.
struct TensorList {
  DType dtype = DType::float32;
  std::optional<Shape> element_shape{};  ///< A length of -1 is unknown.
  Tensors items{};
};

/// What flows along an edge: a tensor or a list. A tensor that is needed on both the host and the GPU crosses once,
/// and all copies of the value share the result.
class Value {
 public:
  /// A dead value, as on the side that a Switch did not take.
  Value() = default;
  Value(Tensor tensor);
  Value(HostTensor host);
  Value(TensorList list);

  bool alive() const noexcept { return held_ != nullptr; }
  /// Whether it was made on the host, as constants and shapes are.
  bool on_host() const noexcept { return held_->made_on_host; }
  bool is_host_scalar() const { return on_host() && shape().rank() == 0 && dtype() != DType::complex64; }
  /// Whether a tape records ops on it.
  bool watched() const;

  const Shape& shape() const;
  DType dtype() const;
  const Tensor& tensor(const Backend& backend) const;
  const HostTensor& host() const;
  const TensorList& list() const;
  /// The list, to make a changed one from. It is copied only if another value still refers to it.
  TensorList take_list();

  /// A value that follows from weights and shapes alone has a serial number, which is 0 for any other. An op that
  /// meets the same numbers again need not run.
  std::uint64_t serial() const noexcept { return held_->serial; }
  /// Gives it a serial number, unless it has one.
  const Value& numbered() const;

 private:
  struct Held {
    Tensor tensor{};
    std::optional<HostTensor> host{};
    std::optional<TensorList> list{};
    bool made_on_host = false;
    std::uint64_t serial = 0;
  };

  Held& as_tensor() const;

  std::shared_ptr<Held> held_;
};

/// The inputs or outputs of an op.
class Values : public std::vector<Value> {
 public:
  using vector::vector;
  Values(Value value) : vector{std::move(value)} {}
  Values(Tensor tensor) : Values{Value{std::move(tensor)}} {}
  Values(HostTensor host) : Values{Value{std::move(host)}} {}
  Values(TensorList list) : Values{Value{std::move(list)}} {}
  Values(const Tensors& tensors) : vector(tensors.begin(), tensors.end()) {}
};

}  // namespace fragflow
