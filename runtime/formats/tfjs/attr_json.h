#pragma once

#include <nlohmann/json_fwd.hpp>

#include <optional>

#include "runtime/formats/tfjs/attrs.h"

// Attributes in protobuf's JSON form. Only what fragflow has a type for is read; the rest counts as absent.

namespace fragflow {

/// Every integer type is int32, and every floating-point type float32.
std::optional<DType> dtype_from_proto(const nlohmann::json& type);
nlohmann::json dtype_to_proto(DType dtype);

/// Nothing for an unknown rank.
std::optional<Shape> shape_from_proto(const nlohmann::json& shape);
nlohmann::json shape_to_proto(const Shape& shape);

/// From and to the `attr` object of a node.
Attrs attrs_from_proto(const nlohmann::json& attrs);
nlohmann::json attrs_to_proto(const Attrs& attrs);

/// A member of an object. One that is absent or null is an empty list, since protobuf leaves out what is empty.
const nlohmann::json& proto_member(const nlohmann::json& object, std::string_view name);

}  // namespace fragflow
