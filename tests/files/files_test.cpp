#include <nlohmann/json.hpp>

#include <cmath>

#include "fragflow/io.h"
#include "runtime/files/elements.h"
#include "runtime/files/file.h"
#include "runtime/files/json.h"
#include "tests/support/support.h"

// The .npy files in data/ were written by NumPy 1.24.

namespace fragflow::test {
namespace {

using namespace std::string_literals;

std::filesystem::path stored_file(const std::string& name) { return source_dir() / "tests/files/data" / name; }

std::string npy_bytes(const std::string& header, const std::string& data) {
  return "\x93NUMPY\x01\x00"s + encode_little_endian(header.size(), 2) + header + data;
}

std::string npy_bytes(const std::string& descr, const std::string& shape, const std::string& data) {
  return npy_bytes("{'descr': " + descr + ", 'fortran_order': False, 'shape': " + shape + ", }\n", data);
}

std::string safetensors_bytes(const std::string& header, const std::string& data) {
  return encode_little_endian(header.size(), 8) + header + data;
}

}  // namespace

TEST_CASE("a file that cannot be read is refused with the cause", "[files]") {
  const TemporaryFolder folder;
  write_file(folder / "new folder/é.txt", "12345");
  CHECK(read_file(folder / "new folder/é.txt", 5) == "12345");
  CHECK(refuses([&] { read_file(folder / "new folder/é.txt", 4); }, {"é.txt", "5 bytes", "limit is 4"},
                ErrorCode::resource_exhausted));
  CHECK(refuses([&] { read_file(folder / "absent"); }, {"absent", "No such file"}));
  CHECK(refuses([&] { read_file(folder.path()); }, {"directory"}));
  CHECK(refuses([&] { write_file(folder / "new folder", ""); }, {"Not a regular file"}));
  CHECK(refuses([&] { write_file(folder / "new folder/é.txt/below", ""); }, {"below", "cannot write"}));
}

TEST_CASE("JSON is read as editors save it, within its limits", "[files]") {
  CHECK(dump_json(parse_json("\xEF\xBB\xBF{\r\n\"a\": [1]\r\n}\r\n")) == R"({"a":[1]})");
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  CHECK(parse_json(nested(kMaxJsonDepth)).is_array());
  CHECK(parse_json(R"("\")" + nested(1000) + '"').is_string());
  CHECK(refuses([&] { parse_json(nested(kMaxJsonDepth + 1)); }, {"128 levels"}, ErrorCode::resource_exhausted));
  CHECK(refuses([] { parse_json(std::string(kMaxJsonBytes + 1, ' ')); }, {"limit"}, ErrorCode::resource_exhausted));
  CHECK(parse_json("[1, {}]", {.max_values = 3}).size() == 2);
  CHECK(refuses([] { parse_json("[1, [2]]", {.max_values = 3}); }, {"3 values"}, ErrorCode::resource_exhausted));
  CHECK(refuses([] { parse_json("\xFF\xFE{\0}\0"s); }, {"UTF-16"}));
  CHECK(refuses([] { parse_json("{\n\"a\": }"); }, {"line 2"}));
  CHECK(refuses([] { parse_json("1e999"); }, {"overflow"}));
}

TEST_CASE("every finite float16 decodes exactly", "[files]") {
  int wrong = 0;
  for (int bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits / 1024;
    const double expected = std::ldexp(bits % 1024 + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
    wrong += decode_float16(bits) != expected || decode_float16(bits + 0x8000) != -expected ? 1 : 0;
  }
  CHECK(wrong == 0);
}

TEST_CASE("load_npy reads what NumPy writes", "[files][npy]") {
  Array ramp{{2, 3, 4}};
  for (std::size_t i = 0; i < ramp.values.size(); ++i) ramp.values[i] = static_cast<double>(i) / 4 - 2;
  const auto load = [](const std::string& name) { return load_npy(gpu(), stored_file(name)); };
  CHECK(matches(load("fortran_big_endian.npy"), ramp, {0, 0}));
  CHECK(matches(load("version2_int64.npy"), {1, 3}, {-2147483648.0, 2147483647, 16777217}));
  CHECK(load("version2_int64.npy").dtype() == DType::int32);
  CHECK(matches(load("version3_float16.npy"), {5}, {1.5, -65504, 0x1p-24, INFINITY, NAN}, {0, 0}));
  CHECK(matches(load("bool.npy"), {2, 2}, {1, 0, 0, 1}));
  CHECK(load("complex64_scalar.npy").item<std::complex<float>>() == std::complex<float>{1, -2});

  const TemporaryFolder folder;
  const auto load_bytes = [&](const std::string& bytes) {
    write_file(folder / "x.npy", bytes);
    return load_npy(gpu(), folder / "x.npy");
  };
  CHECK(matches(load_bytes(npy_bytes("'|u1'", "(2,)", "\x01\xFF")), {2}, {1, 255}));
  CHECK(matches(load_bytes(npy_bytes("'|i1'", "(2,)", "\x01\xFF")), {2}, {1, -1}));
  CHECK(matches(load_bytes(npy_bytes("'>i2'", "(1L, 1L)", "\xFF\xFE")), {1, 1}, {-2}));
  CHECK(matches(load_bytes(npy_bytes(R"({"shape":(),"fortran_order":True,"descr":"<u2"})", "\xFF\xFE")), {}, {65279}));
  const std::string one_and_two = "\x3F\xF0\0\0\0\0\0\0\x40\0\0\0\0\0\0\0"s;
  CHECK(load_bytes(npy_bytes("'>c16'", "(1,)", one_and_two)).item<std::complex<float>>() == std::complex<float>{1, 2});
}

TEST_CASE("save_npy writes the bytes that NumPy does", "[files][npy]") {
  const std::string name = GENERATE("float32.npy", "bool.npy", "complex64_scalar.npy", "int32_empty.npy");
  const TemporaryFolder folder;
  save_npy(folder / name, load_npy(gpu(), stored_file(name)));
  CHECK(read_file(folder / name) == read_file(stored_file(name)));
}

TEST_CASE("a bad .npy file is refused with the cause", "[files][npy]") {
  const TemporaryFolder folder;
  const auto refused = [&](const std::string& bytes, const std::string& cause,
                           ErrorCode code = ErrorCode::invalid_argument) {
    write_file(folder / "bad.npy", bytes);
    return refuses([&] { load_npy(gpu(), folder / "bad.npy"); }, {"bad.npy", cause}, code);
  };
  CHECK(refused("1,2,3\n", "not a .npy"));
  CHECK(refused("PK\x03\x04", ".npz"));
  CHECK(refused("\x93NUMPY\x04\x00\x00\x00"s, "version 4"));
  CHECK(refused("\x93NUMPY\x02\x00\xFF\xFF\xFF\xFF"s, "limit", ErrorCode::resource_exhausted));
  CHECK(refused(npy_bytes("'|O'", "(1,)", ""), "'|O'"));
  CHECK(refused(npy_bytes("[('a', '<f4')]", "(1,)", "1234"), "structured"));
  CHECK(refused(npy_bytes("{'descr': '<f4'}", ""), "lacks"));
  CHECK(refused(npy_bytes("'<f4'", "(-1,)", ""), "length of an axis"));
  CHECK(refused(npy_bytes("'<f4'", "(2,)", "1234"), "4 bytes, expected 8"));
  CHECK(refused(npy_bytes("'<f4'", "(1,)", "12345"), "5 bytes, expected 4"));
  CHECK(refused(npy_bytes("'<f4'", "(65536, 65536, 65536, 65536)", ""), "65536", ErrorCode::resource_exhausted));
  CHECK(refused(npy_bytes("'<i8'", "(1,)", encode_little_endian(1ULL << 31U, 8)), "2147483648 does not fit int32"));
  CHECK(refused(npy_bytes("'<u4'", "(1,)", "\xFF\xFF\xFF\xFF"), "4294967295 does not fit int32"));
  CHECK(refused(npy_bytes("'>f8'", "(1,)", "\x7F\0\0\0\0\0\0\0"s), "does not fit float32"));

  const std::string whole = read_file(stored_file("float32.npy"));
  for (std::size_t length = 0; length < whole.size(); length += 7) CHECK(refused(whole.substr(0, length), ""));
}

TEST_CASE("safetensors files hold every dtype", "[files][safetensors]") {
  const TemporaryFolder folder;
  const std::map<std::string, Tensor> tensors = {{"a flag", gpu().tensor({3}, {true, false, true})},
                                                 {"größe", random_ints({2, 3}, 1, -2'000'000'000, 2'000'000'000)},
                                                 {"empty", random_floats({0, 2}, 2)},
                                                 {"z", gpu().scalar(std::complex<float>{1, 2})}};
  save_safetensors(folder / "all", tensors);
  const std::map<std::string, Tensor> loaded = load_safetensors(gpu(), folder / "all");
  CHECK(loaded.size() == tensors.size());
  for (const auto& [name, tensor] : tensors) CHECK(all_close(loaded.at(name), tensor, {0, 0}));

  save_safetensors(folder / "two", {{"a", gpu().scalar(true)}, {"b", gpu().tensor({1}, {1.0F})}});
  CHECK(read_file(folder / "two") == safetensors_bytes(R"({"a":{"data_offsets":[4,5],"dtype":"BOOL","shape":[]},)"
                                                       R"("b":{"data_offsets":[0,4],"dtype":"F32","shape":[1]}}     )",
                                                       "\0\0\x80\x3F\x01"s));
  CHECK(refuses([&] { save_safetensors(folder / "x", {{"__metadata__", gpu().scalar(1)}}); }, {"reserved"}));
  CHECK(refuses([&] { save_safetensors(folder / "x", {{"caf\xE9", gpu().scalar(1)}}); }, {"UTF-8"}));
}

TEST_CASE("safetensors files from elsewhere are converted, or refused with the cause", "[files][safetensors]") {
  const TemporaryFolder folder;
  const auto load = [&](const std::string& bytes) {
    write_file(folder / "in.safetensors", bytes);
    return load_safetensors(gpu(), folder / "in.safetensors");
  };
  const auto entry = [](const std::string& name, const std::string& dtype, const std::string& offsets) {
    return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":[1],"data_offsets":)" + offsets + "}";
  };
  const auto loaded = load(safetensors_bytes(R"({"__metadata__":{"format":"pt"},)" + entry("brain", "BF16", "[0,2]") +
                                                 "," + entry("half", "F16", "[2,4]") + "}",
                                             "\xC0\x3F\x00\xC1"s));
  CHECK(loaded.at("brain").item() == 1.5F);
  CHECK(loaded.at("half").item() == -2.5F);

  const auto refused = [&](const std::string& entries, const std::string& cause) {
    return refuses([&] { load(safetensors_bytes("{" + entries + "}", "12345678")); }, {"in.safetensors", cause});
  };
  CHECK(refused(entry("x", "F8_E5M2", "[0,1]"), "F8_E5M2"));
  CHECK(refused(entry("x", "F32", "[8,12]"), "ends at byte 12"));
  CHECK(refused(entry("x", "F32", "[0,8]"), "8 bytes, expected 4"));
  CHECK(refused(entry("x", "F32", "[4,0]"), "data_offsets"));
  CHECK(refused(entry("x", "F32", "[-4,0]"), "data_offsets"));
  CHECK(refused(entry("x", "F32", "[0,4]") + "," + entry("y", "F32", "[2,6]"), "overlap"));
  CHECK(refused(entry("x", "F32", "[0,4]") + "," + entry("y", "F32", "[0,4]"), "overlap"));
  CHECK(refused(R"("x":3)", "expected an object"));
  CHECK(refused(R"("__metadata__":{"a":1})", "strings"));
  CHECK(refuses([&] { load("\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF{}"); }, {"ends inside its header"}));
  CHECK(refuses([&] { load("version https://git-lfs.github.com/spec/v1"); }, {"not a safetensors"}));
}

}  // namespace fragflow::test
