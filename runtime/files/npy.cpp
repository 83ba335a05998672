#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "base/errors.h"
#include "base/shapes.h"
#include "fragflow/io.h"
#include "fragflow/shaping.h"
#include "runtime/files/elements.h"
#include "runtime/files/file.h"
#include "runtime/files/npy.h"

namespace fragflow {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr std::size_t kMaxNpyHeaderBytes = 65'535;

constexpr NamedElementFormat kNpyTypes[] = {
    {"b1", {ElementFormat::Kind::boolean, 1}},
    {"i1", {ElementFormat::Kind::signed_integer, 1}},
    {"i2", {ElementFormat::Kind::signed_integer, 2}},
    {"i4", {ElementFormat::Kind::signed_integer, 4}},
    {"i8", {ElementFormat::Kind::signed_integer, 8}},
    {"u1", {ElementFormat::Kind::unsigned_integer, 1}},
    {"u2", {ElementFormat::Kind::unsigned_integer, 2}},
    {"u4", {ElementFormat::Kind::unsigned_integer, 4}},
    {"u8", {ElementFormat::Kind::unsigned_integer, 8}},
    {"f2", {ElementFormat::Kind::real, 2}},
    {"f4", {ElementFormat::Kind::real, 4}},
    {"f8", {ElementFormat::Kind::real, 8}},
    {"c8", {ElementFormat::Kind::complex, 8}},
    {"c16", {ElementFormat::Kind::complex, 16}},
};

struct NpyHeader {
  ElementFormat format;
  bool fortran_order = false;
  Shape shape;
};

/// Reads the Python literal `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
class NpyHeaderParser {
 public:
  explicit NpyHeaderParser(std::string_view text) : rest_{text} {}

  NpyHeader parse() {
    std::optional<ElementFormat> format;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    items("{", "}", [&] {
      const std::string_view key = quoted();
      expect(":");
      if (key == "descr") {
        format = descr();
      } else if (key == "fortran_order") {
        fortran_order = boolean();
      } else if (key == "shape") {
        std::vector<int> dims;
        items("(", ")", [&] { dims.push_back(length()); });
        shape = dims;
      } else {
        throw invalid_argument("the header has the unknown key '{:.40}'", key);
      }
    });
    if (!format || !fortran_order || !shape) throw invalid_argument("the header lacks descr, fortran_order or shape");
    return {*format, *fortran_order, *shape};
  }

 private:
  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    throw invalid_argument("the header has '{}', expected {}", rest_.substr(0, std::min(rest_.find('\n'), size_t{20})),
                           expected);
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse(fmt::format("'{}'", token));
  }

  template <typename ReadItem>
  void items(std::string_view open, std::string_view close, ReadItem read_item) {
    expect(open);
    while (!accept(close)) {
      read_item();
      if (!accept(",")) return expect(close);
    }
  }

  std::string_view quoted() {
    const char quote = accept("'") ? '\'' : accept("\"") ? '"' : '\0';
    const std::size_t end = rest_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) refuse("a string");
    const std::string_view text = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return text;
  }

  bool boolean() {
    if (accept("True")) return true;
    if (!accept("False")) refuse("True or False");
    return false;
  }

  int length() {
    skip_space();
    std::int64_t value = 0;
    const auto [end, fault] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (fault != std::errc{} || value < 0) refuse("the length of an axis");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2 marked long integers.
    return checked_length("an axis", value);
  }

  ElementFormat descr() {
    if (accept("[")) throw invalid_argument("it is a structured array, expected plain numbers");
    const std::string_view text = quoted();
    const std::string_view code = text.substr(text.find_first_of("<>|=") == 0 ? 1 : 0);
    if (const std::optional<ElementFormat> format = find_element_format(kNpyTypes, code)) {
      return {format->kind, format->bytes, text.starts_with('>')};
    }
    throw invalid_argument("its dtype is '{:.40}', expected bool, an integer, a float or a complex number", text);
  }

  std::string_view rest_;
};

/// Takes the header off the front of a file.
std::string_view take_npy_header(std::string_view& file) {
  if (file.starts_with("PK")) throw invalid_argument("it is a .npz archive, expected a .npy file: unzip it first");
  if (!file.starts_with(kNpyMagic)) throw invalid_argument("it is not a .npy file");
  const auto take = [&](std::size_t count) {
    if (count > file.size()) throw invalid_argument("it ends inside its header");
    const std::string_view taken = file.substr(0, count);
    file.remove_prefix(count);
    return taken;
  };
  take(kNpyMagic.size());
  const std::uint64_t version = decode_little_endian(take(2).substr(0, 1));
  if (version < 1 || version > 3) throw invalid_argument("its format has version {}, expected 1 to 3", version);
  const std::uint64_t length = decode_little_endian(take(version == 1 ? 2 : 4));
  if (length > kMaxNpyHeaderBytes) {
    throw resource_exhausted("its header has {} bytes, and the limit is {}", length, kMaxNpyHeaderBytes);
  }
  return take(length);
}

}  // namespace

Tensor decode_npy(const Backend& backend, std::string_view file) {
  const NpyHeader header = NpyHeaderParser{take_npy_header(file)}.parse();
  if (!header.fortran_order) return decode_tensor(backend, header.shape, header.format, file);
  const std::vector<int>& dims = header.shape.dims();
  return transpose(decode_tensor(backend, std::vector<int>(dims.rbegin(), dims.rend()), header.format, file));
}

Tensor load_npy(const Backend& backend, const FilePath& path) {
  return parse_file(path, [&](std::string_view file) { return decode_npy(backend, file); });
}

void save_npy(const FilePath& path, const Tensor& tensor) {
  std::string header = fmt::format(
      "{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", tensor.dtype() == DType::boolean ? '|' : '<',
      element_format_name(kNpyTypes, tensor.dtype()), fmt::join(tensor.shape(), ", "), tensor.rank() == 1 ? "," : "");
  // With the magic, the version and its own length before it, the header ends on a multiple of 64 bytes.
  header.append(63 - (kNpyMagic.size() + 4 + header.size()) % 64, ' ').push_back('\n');

  AtomicFile file{path};
  file.write(std::string{kNpyMagic} + encode_little_endian(1, 2) + encode_little_endian(header.size(), 2) + header);
  file.write(encode_tensor(tensor));
  file.commit();
}

}  // namespace fragflow
