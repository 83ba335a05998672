#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

namespace fragflow {

/// Bytes, and what keeps them alive.
struct SharedBytes {
  SharedBytes() = default;
  explicit SharedBytes(std::string bytes)
      : owner{std::make_shared<const std::string>(std::move(bytes))}, view{*owner} {}

  /// Bytes that the caller keeps alive.
  static SharedBytes borrow(std::string_view bytes) {
    SharedBytes borrowed;
    borrowed.view = bytes;
    return borrowed;
  }
  /// The same, or a copy if they are borrowed.
  SharedBytes owned() const { return owner ? *this : SharedBytes{std::string{view}}; }

  SharedBytes part(std::size_t offset, std::size_t length) const {
    SharedBytes part = *this;
    part.view = view.substr(offset, length);
    return part;
  }

  std::shared_ptr<const std::string> owner;
  std::string_view view;
};

}  // namespace fragflow
