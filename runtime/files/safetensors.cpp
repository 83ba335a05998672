#include "runtime/files/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/paths.h"
#include "fragflow/io.h"
#include "runtime/core/attr_reader.h"
#include "runtime/files/file.h"
#include "runtime/files/json.h"

// A file is the header's length in 8 bytes, the header as JSON, and then every tensor's bytes with no gaps.

namespace fragflow {
namespace {

constexpr std::string_view kSafetensorsMetadataKey = "__metadata__";
constexpr std::size_t kSafetensorsLengthBytes = 8;

constexpr NamedElementFormat kSafetensorsTypes[] = {
    {"BOOL", {ElementFormat::Kind::boolean, 1}},
    {"I8", {ElementFormat::Kind::signed_integer, 1}},
    {"I16", {ElementFormat::Kind::signed_integer, 2}},
    {"I32", {ElementFormat::Kind::signed_integer, 4}},
    {"I64", {ElementFormat::Kind::signed_integer, 8}},
    {"U8", {ElementFormat::Kind::unsigned_integer, 1}},
    {"U16", {ElementFormat::Kind::unsigned_integer, 2}},
    {"U32", {ElementFormat::Kind::unsigned_integer, 4}},
    {"U64", {ElementFormat::Kind::unsigned_integer, 8}},
    {"F16", {ElementFormat::Kind::real, 2}},
    {"F32", {ElementFormat::Kind::real, 4}},
    {"F64", {ElementFormat::Kind::real, 8}},
    {"BF16", {ElementFormat::Kind::brain_real, 2}},
    {"C64", {ElementFormat::Kind::complex, 8}},
};

SafetensorsReader::Entry parse_safetensors_entry(const nlohmann::json& fields, std::string_view data) {
  if (!fields.is_object()) throw invalid_argument("it is {}, expected an object", json_excerpt(fields));
  std::string dtype;
  Shape shape;
  AttrReader{fields}.required("dtype", dtype).required("shape", shape);
  const std::optional<ElementFormat> format = find_element_format(kSafetensorsTypes, dtype);
  if (!format) throw invalid_argument("its dtype is {}, which fragflow cannot read", json_excerpt(dtype));

  const nlohmann::json offsets = fields.value("data_offsets", nlohmann::json{});
  if (!offsets.is_array() || offsets.size() != 2 || !offsets[0].is_number_unsigned() ||
      !offsets[1].is_number_unsigned() || offsets[0].get<std::uint64_t>() > offsets[1].get<std::uint64_t>()) {
    throw invalid_argument("data_offsets is {}, expected a first and a last byte", json_excerpt(offsets));
  }
  const auto begin = offsets[0].get<std::uint64_t>();
  const auto end = offsets[1].get<std::uint64_t>();
  if (end > data.size()) throw invalid_argument("it ends at byte {}, but the data has {} bytes", end, data.size());
  return {*format, shape, data.substr(begin, end - begin)};
}

SafetensorsMetadata parse_safetensors_metadata(const nlohmann::json& fields) {
  if (fields.is_null()) return {};
  if (!fields.is_object() || !std::all_of(fields.begin(), fields.end(), [](const auto& v) { return v.is_string(); })) {
    throw invalid_argument("it is {}, expected an object of strings", json_excerpt(fields));
  }
  return fields.get<SafetensorsMetadata>();
}

// Tensors that share bytes would let a small file fill the device.
void check_no_shared_bytes(const std::map<std::string, SafetensorsReader::Entry>& entries) {
  std::map<const char*, std::string_view> by_start;
  bool overlap = false;
  for (const auto& [name, entry] : entries) {
    if (!entry.bytes.empty()) overlap |= !by_start.emplace(entry.bytes.data(), entry.bytes).second;
  }
  const auto runs_into = [](const auto& a, const auto& b) { return a.first + a.second.size() > b.first; };
  if (overlap || std::adjacent_find(by_start.begin(), by_start.end(), runs_into) != by_start.end()) {
    throw invalid_argument("the data_offsets of two tensors overlap");
  }
}

Error within_tensor(const std::string& name, const Error& error) { return within(json_excerpt(name), error); }

}  // namespace

SafetensorsReader::SafetensorsReader(std::string_view file) {
  if (file.size() <= kSafetensorsLengthBytes || file[kSafetensorsLengthBytes] != '{') {
    throw invalid_argument("it is not a safetensors file");
  }
  const std::uint64_t length = decode_little_endian(file.substr(0, kSafetensorsLengthBytes));
  file.remove_prefix(kSafetensorsLengthBytes);
  if (length > file.size()) throw invalid_argument("it ends inside its header of {} bytes", length);

  const nlohmann::json header = parse_json(file.substr(0, length));
  for (const auto& item : header.items()) {
    try {
      if (item.key() == kSafetensorsMetadataKey) {
        metadata_ = parse_safetensors_metadata(item.value());
      } else {
        entries_.emplace(item.key(), parse_safetensors_entry(item.value(), file.substr(length)));
      }
    } catch (const Error& error) {
      throw within_tensor(item.key(), error);
    }
  }
  check_no_shared_bytes(entries_);
}

Tensor SafetensorsReader::read(const Backend& backend, const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw invalid_argument("it has no tensor {}", dump_json(name));
  try {
    return decode_tensor(backend, found->second.shape, found->second.format, found->second.bytes);
  } catch (const Error& error) {
    throw within_tensor(name, error);
  }
}

std::map<std::string, Tensor> SafetensorsReader::read_all(const Backend& backend) const {
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, entry] : entries_) tensors.emplace(name, read(backend, name));
  return tensors;
}

void write_safetensors(const std::filesystem::path& path, const std::map<std::string, Tensor>& tensors,
                       const SafetensorsMetadata& metadata) {
  // With the widest elements first, every tensor is aligned for readers that map the file.
  std::multimap<int, const std::pair<const std::string, Tensor>*, std::greater<>> in_file_order;
  for (const auto& item : tensors) in_file_order.emplace(element_format(item.second.dtype()).bytes, &item);

  nlohmann::json header = nlohmann::json::object();
  if (!metadata.empty()) header[kSafetensorsMetadataKey] = metadata;
  std::int64_t offset = 0;
  for (const auto& [width, item] : in_file_order) {
    const auto& [name, tensor] = *item;
    if (name == kSafetensorsMetadataKey || parse_json(dump_json(name)) != name) {
      throw invalid_argument("{}: the name {} is reserved, or not UTF-8", to_utf8(path), dump_json(name));
    }
    const std::int64_t end = offset + tensor.elements() * width;
    header[name] = {{"dtype", element_format_name(kSafetensorsTypes, tensor.dtype())},
                    {"shape", tensor.shape().dims()},
                    {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = dump_json(header);
  text.append((8 - text.size() % 8) % 8, ' ');
  if (const std::int64_t size = kSafetensorsLengthBytes + std::ssize(text) + offset; size > kMaxFileBytes) {
    throw resource_exhausted("{}: it would have {} bytes, and the limit is {}", to_utf8(path), size, kMaxFileBytes);
  }

  AtomicFile file{path};
  file.write(encode_little_endian(text.size(), kSafetensorsLengthBytes) + text);
  for (const auto& [width, item] : in_file_order) file.write(encode_tensor(item->second));
  file.commit();
}

std::map<std::string, Tensor> load_safetensors(const Backend& backend, const FilePath& path) {
  return parse_file(path, [&](std::string_view file) { return SafetensorsReader{file}.read_all(backend); });
}

void save_safetensors(const FilePath& path, const std::map<std::string, Tensor>& tensors) {
  write_safetensors(path, tensors, {});
}

}  // namespace fragflow
