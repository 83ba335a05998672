#pragma once

#include <protozero/exception.hpp>
#include <protozero/pbf_reader.hpp>

#include <cstdint>
#include <string_view>

#include "base/errors.h"

// Protocol buffers, with the checks that protozero leaves to its caller.

namespace fragflow {

/// One field of a message. Asking for a value of another kind than it holds throws.
class ProtoField {
 public:
  using Wire = protozero::pbf_wire_type;

  /// Reads the field at which `reader` stands, and whose tag lies at `start`.
  ProtoField(protozero::pbf_reader& reader, const char* start);

  int number() const { return number_; }
  /// With its tag.
  std::string_view whole() const { return whole_; }
  /// A string, or a message.
  std::string_view bytes() const;
  std::int64_t integer() const;

  /// Visits the bits of each number of a repeated field, packed or not, whose numbers are of the kind `wire`.
  template <typename Visit>
  void for_each_number(Wire wire, Visit visit) const {
    if (wire_ == wire) return visit(bits_);
    protozero::pbf_reader packed{whole_.data(), whole_.size()};
    expect(Wire::length_delimited);
    packed.next();
    const auto visit_all = [&](auto numbers) {
      for (const std::uint64_t bits : numbers) visit(bits);
    };
    if (wire == Wire::varint) visit_all(packed.get_packed_uint64());
    if (wire == Wire::fixed32) visit_all(packed.get_packed_fixed32());
    if (wire == Wire::fixed64) visit_all(packed.get_packed_fixed64());
  }

 private:
  void expect(Wire wire) const;

  int number_;
  Wire wire_;
  std::uint64_t bits_ = 0;
  std::string_view bytes_;
  std::string_view whole_;
};

template <typename Visit>
void for_each_field(std::string_view message, Visit visit) {
  try {
    protozero::pbf_reader reader{message.data(), message.size()};
    for (const char* start = message.data(); reader.next(); start = reader.data().data()) {
      visit(ProtoField{reader, start});
    }
  } catch (const protozero::exception& error) {
    throw invalid_argument("the ONNX file is truncated or damaged ({})", error.what());
  }
}

}  // namespace fragflow
