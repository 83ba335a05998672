#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

namespace fragflow::tflite {

/// A table of a flatbuffer, whose fields are known by their slots. Each access is verified, and throws if the file is
/// damaged. A field that is absent, as are all those of an absent table, gives its default or is empty.
class Table {
 public:
  Table() = default;
  /// The root of a buffer with this mark. Other data may follow the buffer. The bytes must outlive all its tables.
  static Table root(std::string_view bytes, std::string_view mark);

  explicit operator bool() const { return start_ != nullptr; }

  template <typename T>
  T scalar(int slot, T fallback = {}) const {
    if constexpr (std::is_same_v<T, bool>) {
      return scalar<std::uint8_t>(slot, fallback) != 0;
    } else {
      if (const std::uint8_t* value = field(slot, sizeof(T))) std::memcpy(&fallback, value, sizeof(T));
      return fallback;
    }
  }

  template <typename T>
  std::vector<T> list(int slot) const {
    const std::string_view stored = counted(elements(slot, sizeof(T)));
    std::vector<T> values(stored.size() / sizeof(T));
    if (!stored.empty()) std::memcpy(values.data(), stored.data(), stored.size());
    return values;
  }

  /// A string, or a vector of bytes.
  std::string_view bytes(int slot) const { return counted(elements(slot, 1)); }
  Table table(int slot) const;
  std::vector<Table> tables(int slot) const;

 private:
  struct Buffer;

  Table(std::shared_ptr<Buffer> buffer, const std::uint8_t* start);
  const std::uint8_t* field(int slot, std::size_t size) const;
  /// What the offset at this place points to.
  const std::uint8_t* follow(const std::uint8_t* offset) const;
  std::string_view elements(int slot, std::size_t size) const;
  /// Many offsets may point to one vector, so a small file could take any time to read if nothing were counted.
  std::string_view counted(std::string_view read) const;

  std::shared_ptr<Buffer> buffer_;
  const std::uint8_t* start_ = nullptr;
};

}  // namespace fragflow::tflite
