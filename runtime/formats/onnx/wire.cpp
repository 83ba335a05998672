#include "runtime/formats/onnx/wire.h"

namespace fragflow {

ProtoField::ProtoField(protozero::pbf_reader& reader, const char* start)
    : number_{static_cast<int>(reader.tag())}, wire_{reader.wire_type()} {
  if (wire_ == Wire::length_delimited) {
    const protozero::data_view view = reader.get_view();
    bytes_ = {view.data(), view.size()};
  } else {
    bits_ = wire_ == Wire::varint    ? reader.get_uint64()
            : wire_ == Wire::fixed32 ? reader.get_fixed32()
                                     : reader.get_fixed64();
  }
  whole_ = {start, reader.data().data()};
}

std::string_view ProtoField::bytes() const {
  expect(Wire::length_delimited);
  return bytes_;
}

std::int64_t ProtoField::integer() const {
  expect(Wire::varint);
  return static_cast<std::int64_t>(bits_);
}

void ProtoField::expect(Wire wire) const {
  if (wire_ == wire) return;
  throw invalid_argument("the ONNX file is damaged: field {} has wire type {}, expected {}", number_,
                         static_cast<int>(wire_), static_cast<int>(wire));
}

}  // namespace fragflow
