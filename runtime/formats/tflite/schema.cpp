#include "runtime/formats/tflite/schema.h"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "base/errors.h"
#include "base/shapes.h"

namespace fragflow::tflite {
namespace {

/// In the order of their numbers.
constexpr ElementType kElementTypes[] = {
    {"float32", DType::float32, 32},
    {"float16", DType::float32, 16, false, "DT_HALF"},
    {"int32", DType::int32, 32},
    {"uint8", DType::int32, 8, true, "DT_UINT8"},
    {"int64", DType::int32, 64, false, "DT_INT64"},
    {"string"},
    {"bool", DType::boolean, 8, true},
    {"int16", DType::int32, 16, false, "DT_INT16"},
    {"complex64", DType::complex64, 64},
    {"int8", DType::int32, 8, false, "DT_INT8"},
    {"float64", DType::float32, 64, false, "DT_DOUBLE"},
    {"complex128"},
    {"uint64", DType::int32, 64, true, "DT_UINT64"},
    {"resource"},
    {"variant"},
    {"uint32", DType::int32, 32, true, "DT_UINT32"},
    {"uint16", DType::int32, 16, true, "DT_UINT16"},
    {"int4", DType::int32, 4, false, "DT_INT4"},
    {"bfloat16", DType::float32, 16, false, "DT_BFLOAT16"},
    {"newer than bfloat16"},
};

template <typename Item>
const Item& numbered(const std::vector<Item>& items, std::int64_t index, std::string_view what) {
  if (index < 0 || index >= std::ssize(items)) {
    throw invalid_argument("the file names {} {}, expected one of the {} that it has", what, index, items.size());
  }
  return items[index];
}

/// A part of the file outside its flatbuffer.
std::string_view bytes_at(std::string_view file, std::uint64_t offset, std::uint64_t size) {
  if (offset > file.size() || size > file.size() - offset) {
    throw invalid_argument("the file is cut short or damaged: {} bytes from byte {} on do not lie within its {} bytes",
                           size, offset, file.size());
  }
  return file.substr(offset, size);
}

/// The vector in one slot, unless two others give a place in the file.
std::string_view inner_or_outer_bytes(std::string_view file, const Table& table, int slot, int offset_slot) {
  const auto offset = table.scalar<std::uint64_t>(offset_slot);
  return offset > 1 ? bytes_at(file, offset, table.scalar<std::uint64_t>(offset_slot + 1)) : table.bytes(slot);
}

std::shared_ptr<const Quantization> read_quantization(const Table& table, const TensorInfo& tensor) {
  Quantization found{table.list<float>(2), table.list<std::int64_t>(3), table.scalar<int>(6), tensor.type};
  const std::size_t count = found.scales.size();
  if (tensor.type->dtype != DType::int32 || count == 0 || (count == 1 && found.scales[0] == 0)) return nullptr;
  // Only biases are quantised in wide types. Converters leave scales on indices too, which kernels never read.
  if (tensor.type->bits > 16 && tensor.data.empty()) return nullptr;
  if (found.zero_points.size() <= 1)
    found.zero_points.resize(count, found.zero_points.empty() ? 0 : found.zero_points[0]);
  if (found.zero_points.size() != count) {
    throw invalid_argument("it has {} zero points, expected one for each of {} scales", found.zero_points.size(),
                           count);
  }
  for (std::size_t i = 0; i < count; ++i) {
    const float scale = found.scales[i];
    if (!std::isfinite(scale) || scale < 0) throw invalid_argument("a scale is {}, expected a positive number", scale);
    if (!std::in_range<int>(found.zero_points[i])) {
      throw invalid_argument("a zero point is {}, expected an int32", found.zero_points[i]);
    }
  }
  if (count == 1 || tensor.shape.rank() == 1) found.axis = 0;
  return std::make_shared<const Quantization>(std::move(found));
}

TensorInfo read_tensor(const Table& table, const std::vector<std::string_view>& buffers) {
  TensorInfo tensor;
  tensor.name = table.bytes(3);
  try {
    tensor.type = &kElementTypes[std::min<std::size_t>(table.scalar<std::uint8_t>(1), std::size(kElementTypes) - 1)];
    tensor.shape = table.list<int>(0);
    const Shape signature = table.list<int>(7);
    if (tensor.shape.rank() > 0 || table.scalar<bool>(8))
      tensor.signature = signature.rank() > 0 ? signature : tensor.shape;
    if (const auto buffer = table.scalar<std::uint32_t>(2); buffer > 0)
      tensor.data = numbered(buffers, buffer, "buffer");
    tensor.sparsity = table.table(6);
    tensor.quantization = read_quantization(table.table(4), tensor);
    tensor.has_custom_quantization = table.table(4).scalar<std::uint8_t>(4) != 0;
    tensor.is_variable = table.scalar<bool>(5);
  } catch (const Error& error) {
    throw within(fmt::format("tensor {}", tensor.name.substr(0, kMaxQuotedName)), error);
  }
  return tensor;
}

TensorInfos tensors_at(const Subgraph& graph, const std::vector<int>& indices, bool allows_absent = false) {
  TensorInfos tensors;
  for (const int index : indices) {
    tensors.push_back(index == -1 && allows_absent ? nullptr : &numbered(graph.tensors, index, "tensor"));
  }
  return tensors;
}

/// An operator with only its name.
Operator read_code(const Table& table) {
  constexpr int kCustom = 32;
  const int code = std::max<int>(table.scalar<std::int8_t>(0), table.scalar<int>(3));
  Operator op;
  op.is_custom = code == kCustom;
  op.name = op.is_custom ? std::string{table.bytes(1).substr(0, kMaxQuotedName)} : builtin_name(code);
  return op;
}

Signature::Names read_names(const std::vector<Table>& entries, const Subgraph& graph) {
  Signature::Names names;
  for (const Table& entry : entries) {
    names.emplace_back(entry.bytes(0), &numbered(graph.tensors, entry.scalar<std::uint32_t>(1), "tensor"));
  }
  return names;
}

}  // namespace

double ElementType::least() const { return is_unsigned ? 0 : -std::exp2(bits - 1); }

double ElementType::most() const { return least() + std::exp2(bits) - 1; }

Table Operator::options(OptionsKind kind) const {
  const int slot = static_cast<int>(kind) < 256 ? 3 : 11;
  const int expected = static_cast<int>(kind) % 256;
  const int found = table.scalar<std::uint8_t>(slot);
  if (found != 0 && found != expected)
    throw invalid_argument("its options are of kind {}, expected {}", found, expected);
  return found == 0 ? Table{} : table.table(slot + 1);
}

std::string Operator::label() const {
  return outputs.empty() ? name : fmt::format("node {} ({})", outputs[0]->name.substr(0, kMaxQuotedName), name);
}

File::File(std::string_view bytes) : size{bytes.size()} {
  const Table model = Table::root(bytes, "TFL3");
  if (const auto version = model.scalar<std::uint32_t>(0); version != 3) {
    throw unimplemented("the schema has version {}, expected 3", version);
  }
  std::vector<std::string_view> buffers;
  for (const Table& buffer : model.tables(4)) buffers.push_back(inner_or_outer_bytes(bytes, buffer, 0, 1));
  std::vector<Operator> codes;
  for (const Table& code : model.tables(1)) codes.push_back(read_code(code));

  const std::vector<Table> graphs = model.tables(2);
  if (graphs.empty()) throw invalid_argument("the file has no subgraph");
  subgraphs.reserve(graphs.size());
  for (const Table& table : graphs) {
    Subgraph& graph = subgraphs.emplace_back();
    for (const Table& tensor : table.tables(0)) graph.tensors.push_back(read_tensor(tensor, buffers));
    graph.inputs = tensors_at(graph, table.list<int>(1));
    graph.outputs = tensors_at(graph, table.list<int>(2));
    for (const Table& entry : table.tables(3)) {
      Operator& op = graph.operators.emplace_back(numbered(codes, entry.scalar<std::uint32_t>(0), "operator code"));
      op.inputs = tensors_at(graph, entry.list<int>(1), true);
      op.outputs = tensors_at(graph, entry.list<int>(2));
      op.custom_options = inner_or_outer_bytes(bytes, entry, 5, 9);
      op.table = entry;
    }
  }
  for (const Table& table : model.tables(7)) {
    const Subgraph& graph = subgraph(table.scalar<std::uint32_t>(4));
    signatures.push_back(
        {table.bytes(2), &graph, read_names(table.tables(0), graph), read_names(table.tables(1), graph)});
  }
  for (const Table& entry : model.tables(6)) {
    if (entry.bytes(0) == "TFLITE_METADATA") metadata = numbered(buffers, entry.scalar<std::uint32_t>(1), "buffer");
  }
}

const Subgraph& File::subgraph(std::int64_t index) const { return numbered(subgraphs, index, "subgraph"); }

}  // namespace fragflow::tflite
