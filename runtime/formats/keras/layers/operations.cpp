#include "runtime/formats/keras/layers/operations.h"

#include <algorithm>

#include "base/text.h"
#include "runtime/backend/tensors.h"
#include "runtime/formats/common/integers.h"
#include "runtime/formats/keras/layers/table.h"

// How an operation is found, and reads its arguments.

namespace fragflow {
namespace {

std::vector<std::string_view> signature_words(std::string_view text, char separator = ' ') {
  std::vector<std::string_view> words;
  for (std::size_t start = 0; start < text.size(); start += words.back().size() + 1) {
    words.push_back(text.substr(start, text.find(separator, start) - start));
  }
  return words;
}

DType promoted_dtype(DType a, DType b) {
  if (a == DType::float32 || b == DType::float32) return DType::float32;
  return a == DType::boolean ? b : a;
}

bool holds_tensor(const Argument& argument) {
  return argument.kind == Argument::Kind::tensor || argument.array || std::ranges::any_of(argument.items, holds_tensor);
}

/// TensorFlow's name for a function, less a module whose functions mean the same as those of that name elsewhere.
std::string_view without_module(std::string_view name) {
  const std::string_view first_version = "compat.v1.";
  if (name.starts_with(first_version) && name != "compat.v1.where" && !name.starts_with("compat.v1.image.")) {
    name.remove_prefix(first_version.size());
  }
  for (const std::string_view module : {"math.", "nn.", "linalg.", "image.", "bitwise.", "__operators__."}) {
    if (name.starts_with(module)) return name.substr(module.size());
  }
  return name;
}

Flows lower_operation(bool is_tensorflow, const LayerContext& l) {
  const std::string name = l.settings.text("function");
  const auto row = operation_table().find(is_tensorflow ? without_module(name) : name);
  if (row == operation_table().end()) throw unimplemented("the operation {:.80} is unknown", name);
  l.call.find("name");
  try {
    return row->second.lower({l, row->second.signature, is_tensorflow});
  } catch (const NeedsValues&) {
    throw unimplemented("the operation {:.80} gets a tensor where it takes only a constant", name);
  }
}

}  // namespace

OperationCall::OperationCall(const LayerContext& l, std::string_view signature, bool is_tensorflow)
    : is_tensorflow{is_tensorflow}, l_{l}, parameters_{signature_words(signature)} {}

const Argument* OperationCall::find(int place) const {
  for (const std::string_view name : signature_words(parameters_.at(place), '|')) {
    if (const Argument* found = l_.call.find(name, place)) return found;
  }
  return nullptr;
}

bool OperationCall::has(int place) const { return find(place) != nullptr && find(place)->kind != Argument::Kind::none; }

const Argument& OperationCall::argument(int place) const {
  if (!has(place)) throw invalid_argument("the argument {} is missing", parameters_[place]);
  return *find(place);
}

void OperationCall::refuse(int place, std::string_view expected) const {
  const Argument& given = argument(place);
  const std::string actual = given.is_number() ? fmt::format("{}", given.number) : given.text;
  throw unimplemented("the argument {} is {:.80}, expected {}", parameters_[place],
                      actual.empty() ? "of another form" : actual, expected);
}

Flow OperationCall::flow(const Argument& given) const {
  if (given.kind == Argument::Kind::tensor) return flows(given)[0];
  if (given.kind != Argument::Kind::list || !holds_tensor(given)) return {constant(argument_values(given))};
  Flows items;
  for (const Argument& item : given.items) items.push_back(flow(item));
  return stack_flows(items, 0);
}

Flows OperationCall::list(int place) const {
  const Argument& given = argument(place);
  if (given.kind != Argument::Kind::list) return flow(given);
  if (given.items.empty()) refuse(place, "some tensors");
  Flows items;
  for (const Argument& item : given.items) items.push_back(flow(item));
  return items;
}

std::vector<Operand> OperationCall::operands(std::initializer_list<int> places, DType least) const {
  std::vector<Operand> all;
  for (const int place : places) {
    const Argument& given = argument(place);
    all.push_back(given.is_number() ? Operand{given.number} : tensor(place));
    const DType plain = given.kind == Argument::Kind::real   ? DType::float32
                        : given.kind == Argument::Kind::flag ? DType::boolean
                                                             : DType::int32;
    least = promoted_dtype(least, given.is_number() ? plain : all.back().tensor().dtype());
  }
  if (std::ranges::all_of(all, &Operand::is_number)) all[0] = tensor(*places.begin());
  for (Operand& operand : all) {
    if (!operand.is_number()) operand = cast(operand.tensor(), least);
  }
  return all;
}

HostTensor OperationCall::constant_values(int place) const {
  const Argument& given = argument(place);
  return holds_tensor(given) ? host_values(flow(given).values) : argument_values(given);
}

bool OperationCall::flag(int place, bool fallback) const { return number(place, fallback ? 1 : 0) != 0; }

double OperationCall::number(int place, std::optional<double> fallback) const {
  if (fallback && !has(place)) return *fallback;
  if (argument(place).is_number()) return argument(place).number;
  const HostTensor values = constant_values(place);
  if (values.shape.elements() != 1) refuse(place, "one number");
  return values.at(0);
}

int OperationCall::integer(int place, std::optional<int> fallback) const {
  if (fallback && !has(place)) return *fallback;
  const std::vector<int> values = integers(place);
  if (values.size() != 1) refuse(place, "one whole number");
  return values[0];
}

std::vector<int> OperationCall::integers(int place) const {
  const HostTensor values = constant_values(place);
  if (values.dtype != DType::int32) refuse(place, "whole numbers");
  return values.ints;
}

Lengths OperationCall::lengths(int place) const { return as_lengths(flow(argument(place))); }

std::string OperationCall::text(int place, const char* fallback) const {
  if (fallback != nullptr && !has(place)) return fallback;
  if (argument(place).kind != Argument::Kind::text) refuse(place, "a name");
  return argument(place).text;
}

std::string OperationCall::choice(int place, std::initializer_list<std::string_view> names) const {
  std::string name = in_lower_case(text(place, std::string{*names.begin()}.c_str()));
  if (std::ranges::find(names, name) == names.end()) refuse(place, fmt::format("one of {}", fmt::join(names, ", ")));
  return name;
}

DataFormat OperationCall::data_format(int place) const {
  const std::string name =
      choice(place, {"channels_last", "nwc", "nhwc", "ndhwc", "channels_first", "ncw", "nchw", "ncdhw"});
  return name == "channels_first" || name.starts_with("nc") ? DataFormat::channels_first : DataFormat::channels_last;
}

Tensor OperationCall::positions(const Length& length) const {
  return cumsum(expand_to(constant(HostTensor::scalar(1)), {length}), 0, {.exclusive = true});
}

void OperationTable::add(std::string_view names, std::string_view signature,
                         const std::function<Flows(const OperationCall&)>& lower) {
  for (const std::string_view name : signature_words(names)) (*this)[name] = {signature, lower};
}

const OperationTable& operation_table() {
  static const OperationTable table = [] {
    OperationTable rows;
    for (const auto add : {add_elementwise_operations, add_reducing_operations, add_shaping_operations,
                           add_indexing_operations, add_image_operations}) {
      add(rows);
    }
    return rows;
  }();
  return table;
}

Tensors promoted(const Flows& flows, DType least) {
  for (const Flow& flow : flows) least = promoted_dtype(least, flow.values.dtype());
  Tensors tensors;
  for (const Flow& flow : flows) tensors.push_back(cast(flow.values, least));
  return tensors;
}

Tensor flattened(const Tensor& x) { return reshape(x, {-1}); }

Tensor cast_by_name(const Tensor& x, std::string_view dtype) {
  const Tensor y = cast(x, keras_dtype(dtype));
  const int bits = dtype.ends_with("int8") ? 8 : dtype.ends_with("int16") ? 16 : 0;
  return bits == 0 ? y : wrapped_integers(y, bits, dtype.starts_with('u'));
}

void add_operation_layers(LayerTable& table) {
  const auto row = [](std::function<Flows(const LayerContext&)> lower) {
    return LayerKind{.lower = std::move(lower), .is_operation = true};
  };
  table["Operation"] = row(std::bind_front(lower_operation, false));
  table["TFOpLambda"] = table["SlicingOpLambda"] = row(std::bind_front(lower_operation, true));
  table["TensorFlowOpLayer"] = row(lower_node_layer);
}

}  // namespace fragflow
