#include "runtime/formats/tflite/flat_table.h"

#include <flatbuffers/flatbuffers.h>

#include <algorithm>
#include <limits>

#include "base/errors.h"

namespace fragflow::tflite {

struct Table::Buffer {
  static constexpr std::int64_t kReadsOfEachByte = 16;
  static constexpr std::int64_t kAlwaysRead = 1 << 24;
  static constexpr std::size_t kMaxListedTables = 1'000'000;

  explicit Buffer(std::string_view bytes)
      : start{reinterpret_cast<const std::uint8_t*>(bytes.data())},
        size{std::min<std::size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1)},
        verifier{start, size, 1, std::numeric_limits<flatbuffers::uoffset_t>::max()},
        allowance{kAlwaysRead + kReadsOfEachByte * static_cast<std::int64_t>(size)} {}

  void expect(bool is_sound, std::string_view what, const std::uint8_t* place) const {
    if (is_sound) return;
    throw invalid_argument("the file is cut short or damaged: the {} at byte {} does not lie within its {} bytes", what,
                           place - start, size);
  }

  const std::uint8_t* start;
  std::size_t size;
  flatbuffers::Verifier verifier;
  std::int64_t allowance;
  std::size_t listed_tables = 0;
};

Table::Table(std::shared_ptr<Buffer> buffer, const std::uint8_t* start) : buffer_{std::move(buffer)}, start_{start} {
  flatbuffers::Verifier& verifier = buffer_->verifier;
  buffer_->expect(verifier.VerifyTableStart(start) && verifier.EndTable(), "table", start);
}

Table Table::root(std::string_view bytes, std::string_view mark) {
  if (bytes.size() < 8 || bytes.substr(4, 4) != mark) throw invalid_argument("bytes 4 to 7 are not {}", mark);
  Table whole;
  whole.buffer_ = std::make_shared<Buffer>(bytes);
  return {whole.buffer_, whole.follow(whole.buffer_->start)};
}

const std::uint8_t* Table::field(int slot, std::size_t size) const {
  if (start_ == nullptr) return nullptr;
  const flatbuffers::voffset_t offset = reinterpret_cast<const flatbuffers::Table*>(start_)->GetOptionalFieldOffset(
      flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(slot)));
  if (offset == 0) return nullptr;
  buffer_->expect(buffer_->verifier.VerifyFieldStruct(start_, offset, size, 1), "table", start_);
  return start_ + offset;
}

const std::uint8_t* Table::follow(const std::uint8_t* offset) const {
  const flatbuffers::uoffset_t distance = buffer_->verifier.VerifyOffset(offset, 0);
  buffer_->expect(distance != 0, "target of the offset", offset);
  return offset + distance;
}

std::string_view Table::elements(int slot, std::size_t size) const {
  const std::uint8_t* offset = field(slot, sizeof(flatbuffers::uoffset_t));
  if (offset == nullptr) return {};
  const std::uint8_t* vector = follow(offset);
  buffer_->expect(buffer_->verifier.VerifyVectorOrString(vector, size), "vector", vector);
  return {reinterpret_cast<const char*>(vector) + sizeof(flatbuffers::uoffset_t),
          size * flatbuffers::ReadScalar<flatbuffers::uoffset_t>(vector)};
}

std::string_view Table::counted(std::string_view read) const {
  if (!read.empty() && (buffer_->allowance -= std::ssize(read)) < 0) {
    throw resource_exhausted("the file's tables repeat its bytes more than {} times", Buffer::kReadsOfEachByte);
  }
  return read;
}

Table Table::table(int slot) const {
  const std::uint8_t* offset = field(slot, sizeof(flatbuffers::uoffset_t));
  return offset == nullptr ? Table{} : Table{buffer_, follow(offset)};
}

std::vector<Table> Table::tables(int slot) const {
  constexpr std::size_t kStep = sizeof(flatbuffers::uoffset_t);
  const std::string_view offsets = elements(slot, kStep);
  if (!offsets.empty() && (buffer_->listed_tables += offsets.size() / kStep) > Buffer::kMaxListedTables) {
    throw resource_exhausted("the file has more than {} tensors, ops and buffers", Buffer::kMaxListedTables);
  }
  std::vector<Table> found;
  for (std::size_t at = 0; at < offsets.size(); at += kStep) {
    found.push_back({buffer_, follow(reinterpret_cast<const std::uint8_t*>(offsets.data()) + at)});
  }
  return found;
}

}  // namespace fragflow::tflite
