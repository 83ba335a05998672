#include "runtime/formats/tfjs/weights.h"

#include <nlohmann/json.hpp>

#include <bit>

#include "base/errors.h"
#include "base/shapes.h"
#include "runtime/files/elements.h"
#include "runtime/files/json.h"

namespace fragflow {
namespace {

using nlohmann::json;

/// One weight of a manifest.
struct StoredWeight {
  enum class Encoding { plain, float16, linear, strings };

  std::string name;
  DType dtype = DType::float32;
  Shape shape{};
  Encoding encoding = Encoding::plain;
  int value_bytes = 4;  ///< For strings, those of the length in front of each.
  double scale = 1;
  double least = 0;

  std::int64_t values() const { return shape.elements() * (dtype == DType::complex64 ? 2 : 1); }
};

void parse_quantization(const json& quantization, StoredWeight& weight) {
  const auto type = quantization.at("dtype").get<std::string>();
  weight.value_bytes = type == "uint8" ? 1 : 2;
  if (type == "float16" && weight.dtype == DType::float32) {
    weight.encoding = StoredWeight::Encoding::float16;
  } else if ((type == "uint8" || type == "uint16") &&
             (weight.dtype == DType::float32 || weight.dtype == DType::int32)) {
    weight.encoding = StoredWeight::Encoding::linear;
    weight.scale = quantization.at("scale").get<double>();
    weight.least = quantization.at("min").get<double>();
  } else {
    throw invalid_argument("{} cannot be quantised as {}", weight.dtype, type);
  }
}

StoredWeight parse_stored_weight(const json& entry) {
  StoredWeight weight{entry.at("name").get<std::string>()};
  try {
    std::vector<int> dims;
    for (const json& length : entry.at("shape").get_ref<const json::array_t&>()) {
      if (!length.is_number_unsigned()) throw invalid_argument("the shape is {}", json_excerpt(entry.at("shape")));
      dims.push_back(
          checked_length("the shape", std::min<std::uint64_t>(length.get<std::uint64_t>(), kMaxElements + 1)));
    }
    weight.shape = dims;
    check_shape("the weight", weight.shape);
    const auto type = entry.at("dtype").get<std::string>();
    if (type == "string") weight.encoding = StoredWeight::Encoding::strings;
    bool known = type == "string";
    for (const DType dtype : {DType::float32, DType::int32, DType::boolean, DType::complex64}) {
      if (type == to_string(dtype)) std::tie(weight.dtype, known) = std::pair{dtype, true};
    }
    if (!known) throw invalid_argument("the dtype is {}, expected float32, int32, bool or complex64", type);
    if (weight.dtype == DType::boolean) weight.value_bytes = 1;
    if (const auto found = entry.find("quantization"); found != entry.end() && !found->is_null()) {
      parse_quantization(*found, weight);
    }
  } catch (const Error& error) {
    throw within("weight " + weight.name, error);
  }
  return weight;
}

HostTensor decode_stored_weight(const StoredWeight& weight, std::string_view bytes) {
  HostTensor host{.dtype = weight.dtype, .shape = weight.shape};
  const bool is_float = weight.dtype == DType::float32 || weight.dtype == DType::complex64;
  const auto count = static_cast<std::size_t>(weight.values());
  is_float ? host.floats.resize(count) : host.ints.resize(count);
  const auto* next = reinterpret_cast<const unsigned char*>(bytes.data());
  for (std::size_t i = 0; i < count; ++i) {
    std::uint32_t word = 0;
    for (int byte = 0; byte < weight.value_bytes; ++byte) word |= std::uint32_t{*next++} << (8 * byte);
    if (weight.encoding == StoredWeight::Encoding::float16) {
      host.floats[i] = decode_float16(static_cast<std::uint16_t>(word));
    } else if (weight.encoding == StoredWeight::Encoding::linear) {
      const double value = word * weight.scale + weight.least;
      if (is_float) {
        host.floats[i] = narrow_to_float(value);
      } else if (std::abs(value) <= kMaxElements) {
        host.ints[i] = static_cast<std::int32_t>(std::lround(value));
      } else {
        throw invalid_argument("weight {} has the value {}, which is no int32", weight.name, value);
      }
    } else if (is_float) {
      host.floats[i] = std::bit_cast<float>(word);
    } else {
      host.ints[i] = weight.dtype == DType::boolean ? std::int32_t{word != 0} : std::bit_cast<std::int32_t>(word);
    }
  }
  return host;
}

/// Weights that lie back to back in some shards.
struct WeightGroup {
  std::vector<std::string> paths;
  std::vector<StoredWeight> weights{};

  [[noreturn]] void refuse_size(std::int64_t actual, std::int64_t expected) const {
    const std::string shards = paths.empty()       ? "a group without shards"
                               : paths.size() == 1 ? "shard " + paths[0]
                                                   : fmt::format("shards {} to {}", paths.front(), paths.back());
    throw invalid_argument("{}: {} bytes, but the manifest's shapes need {}", shards, actual, expected);
  }

  /// Checks the sizes before any shard is read.
  std::string read_bytes(const ShardSource& shards) const {
    std::int64_t expected = 0;
    bool has_strings = false;
    for (const StoredWeight& weight : weights) {
      expected += weight.values() * weight.value_bytes;
      has_strings |= weight.encoding == StoredWeight::Encoding::strings;
    }
    std::vector<std::int64_t> sizes;
    std::int64_t actual = 0;
    for (const std::string& path : paths) actual += sizes.emplace_back(shards.size(path));
    if (actual < expected || (actual > expected && (!has_strings || actual > kMaxWeightBytes))) {
      refuse_size(actual, expected);
    }
    std::string bytes;
    for (const std::string& path : paths) bytes += shards.read(path);
    return bytes;
  }

  void read(const ShardSource& shards, WeightTable& table) const {
    const std::string bytes = read_bytes(shards);
    std::int64_t offset = 0;
    const auto take = [&](std::int64_t count) {
      if (count > std::ssize(bytes) - offset) refuse_size(std::ssize(bytes), offset + count);
      return std::string_view{bytes}.substr(std::exchange(offset, offset + count), count);
    };
    for (const StoredWeight& weight : weights) {
      if (weight.encoding == StoredWeight::Encoding::strings) {
        for (std::int64_t i = 0; i < weight.values(); ++i)
          take(static_cast<std::int64_t>(decode_little_endian(take(4))));
      } else if (!table.emplace(weight.name, decode_stored_weight(weight, take(weight.values() * weight.value_bytes)))
                      .second) {
        throw invalid_argument("the manifest has two weights named {}", weight.name);
      }
    }
  }
};

}  // namespace

WeightTable read_weights(const json& manifest, const ShardSource& shards) {
  std::vector<WeightGroup> groups;
  std::int64_t decoded_bytes = 0;
  for (const json& group : manifest.get_ref<const json::array_t&>()) {
    groups.push_back({group.at("paths").get<std::vector<std::string>>()});
    for (const json& entry : group.at("weights").get_ref<const json::array_t&>()) {
      decoded_bytes += 4 * groups.back().weights.emplace_back(parse_stored_weight(entry)).values();
      if (decoded_bytes > kMaxWeightBytes) {
        throw resource_exhausted("the weights take more than the limit of {} bytes", kMaxWeightBytes);
      }
    }
  }
  WeightTable table;
  for (const WeightGroup& group : groups) group.read(shards, table);
  return table;
}

std::string encode_weights(const WeightList& weights) {
  std::string bytes;
  for (const auto& [name, weight] : weights) {
    for (const float value : weight.floats) bytes += encode_little_endian(std::bit_cast<std::uint32_t>(value), 4);
    for (const std::int32_t value : weight.ints) {
      bytes += encode_little_endian(static_cast<std::uint32_t>(value), weight.dtype == DType::boolean ? 1 : 4);
    }
  }
  return bytes;
}

json weights_manifest(const WeightList& weights, const std::string& path) {
  json entries = json::array();
  for (const auto& [name, weight] : weights) {
    entries.push_back({{"name", name}, {"shape", weight.shape.dims()}, {"dtype", to_string(weight.dtype)}});
  }
  return json::array({{{"paths", json::array({path})}, {"weights", std::move(entries)}}});
}

}  // namespace fragflow
