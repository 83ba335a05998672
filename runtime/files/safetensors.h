#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "runtime/files/elements.h"

namespace fragflow {

using SafetensorsMetadata = std::map<std::string, std::string>;

/// The checked header of a safetensors file, whose bytes must outlive it.
class SafetensorsReader {
 public:
  explicit SafetensorsReader(std::string_view file);

  const SafetensorsMetadata& metadata() const { return metadata_; }
  bool contains(const std::string& name) const { return entries_.contains(name); }
  /// Throws if there is no such tensor.
  Tensor read(const Backend& backend, const std::string& name) const;
  std::map<std::string, Tensor> read_all(const Backend& backend) const;

  struct Entry {
    ElementFormat format;
    Shape shape;
    std::string_view bytes;
  };

 private:
  SafetensorsMetadata metadata_;
  std::map<std::string, Entry> entries_;
};

void write_safetensors(const std::filesystem::path& path, const std::map<std::string, Tensor>& tensors,
                       const SafetensorsMetadata& metadata);

}  // namespace fragflow
