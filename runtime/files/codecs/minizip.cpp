#include "base/errors.h"
#include "runtime/files/zip.h"

#ifdef FRAGFLOW_WITHOUT_MINIZIP
namespace fragflow {

ZipArchive::ZipArchive(SharedBytes) {
  throw unimplemented("it holds a zip archive, and this build of fragflow was made without libminizip");
}
std::vector<std::string> ZipArchive::names() const { return {}; }
std::string ZipArchive::peek(const std::string&, std::size_t) const { return {}; }
SharedBytes ZipArchive::read(const std::string&) const { return {}; }

}  // namespace fragflow
#else

#include <minizip/unzip.h>

#include <map>
#include <utility>

namespace fragflow {
namespace {

/// What minizip takes for a file.
struct MemoryFile {
  std::string_view bytes;
  std::uint64_t position = 0;

  static MemoryFile& of(void* stream) { return *static_cast<MemoryFile*>(stream); }

  zlib_filefunc64_def functions() {
    return {.zopen64_file = [](void* self, const void*, int) { return self; },
            .zread_file = [](void*, void* stream, void* into, uLong count) -> uLong {
              MemoryFile& file = of(stream);
              if (file.position >= file.bytes.size()) return 0;
              const std::size_t copied = file.bytes.copy(static_cast<char*>(into), count, file.position);
              file.position += copied;
              return copied;
            },
            .ztell64_file = [](void*, void* stream) -> ZPOS64_T { return of(stream).position; },
            .zseek64_file = [](void*, void* stream, ZPOS64_T offset, int origin) -> long {
              MemoryFile& file = of(stream);
              file.position = offset + (origin == ZLIB_FILEFUNC_SEEK_CUR   ? file.position
                                        : origin == ZLIB_FILEFUNC_SEEK_END ? file.bytes.size()
                                                                           : 0);
              return 0;
            },
            .zclose_file = [](void*, void*) { return 0; },
            .zerror_file = [](void*, void*) { return 0; },
            .opaque = this};
  }
};

void check_zip(bool is_sound) {
  if (!is_sound) throw invalid_argument("its zip archive is cut off or damaged");
}

}  // namespace

struct ZipArchive::Reader {
  struct Member {
    unz64_file_pos position;
    unz_file_info64 info;
  };

  SharedBytes bytes;
  MemoryFile file;
  std::unique_ptr<void, int (*)(unzFile)> zip{nullptr, unzClose};
  std::map<std::string, Member> members;

  const unz_file_info64& open(const std::string& name) {
    const auto found = members.find(name);
    if (found == members.end()) throw invalid_argument("its zip archive has no file {}", name);
    if ((found->second.info.flag & 1) != 0) throw unimplemented("{} in its zip archive is encrypted", name);
    check_zip(unzGoToFilePos64(zip.get(), &found->second.position) == UNZ_OK &&
              unzOpenCurrentFile(zip.get()) == UNZ_OK);
    return found->second.info;
  }

  /// The next bytes of the open member: fewer than `count` only at its end.
  std::string next(std::size_t count) {
    std::string piece(count, '\0');
    const int length = unzReadCurrentFile(zip.get(), piece.data(), static_cast<unsigned>(count));
    check_zip(length >= 0);
    piece.resize(length);
    return piece;
  }
};

ZipArchive::ZipArchive(SharedBytes bytes) : reader_{std::make_shared<Reader>()} {
  reader_->bytes = std::move(bytes);
  reader_->file.bytes = reader_->bytes.view;
  zlib_filefunc64_def functions = reader_->file.functions();
  reader_->zip.reset(unzOpen2_64("", &functions));
  unzFile zip = reader_->zip.get();
  unz_global_info64 archive;
  check_zip(zip != nullptr && unzGetGlobalInfo64(zip, &archive) == UNZ_OK);
  if (archive.number_entry > kMaxZipMembers) {
    throw resource_exhausted("its zip archive has {} files, and the limit is {}", archive.number_entry, kMaxZipMembers);
  }
  const std::uint64_t limit = kMaxZipExpansion * reader_->file.bytes.size() + (1 << 20);
  std::uint64_t room = limit;
  std::string name(0xFFFF, '\0');
  for (std::uint64_t i = 0; i < archive.number_entry; ++i) {
    Reader::Member member{};
    check_zip((i == 0 ? unzGoToFirstFile(zip) : unzGoToNextFile(zip)) == UNZ_OK &&
              unzGetFilePos64(zip, &member.position) == UNZ_OK &&
              unzGetCurrentFileInfo64(zip, &member.info, name.data(), name.size(), nullptr, 0, nullptr, 0) == UNZ_OK);
    if (member.info.uncompressed_size > room) {
      throw resource_exhausted("its zip archive unpacks to more than the limit of {} bytes", limit);
    }
    room -= member.info.uncompressed_size;
    reader_->members[name.substr(0, member.info.size_filename)] = member;
  }
}

std::vector<std::string> ZipArchive::names() const {
  std::vector<std::string> names;
  for (const auto& [name, member] : reader_->members) names.push_back(name);
  return names;
}

std::string ZipArchive::peek(const std::string& name, std::size_t count) const {
  reader_->open(name);
  return reader_->next(count);
}

SharedBytes ZipArchive::read(const std::string& name) const {
  constexpr std::size_t kPieceBytes = 1 << 16;
  const unz_file_info64& info = reader_->open(name);
  const bool is_compressed = info.compression_method != 0;
  const std::uint64_t start = unzGetCurrentFileZStreamPos64(reader_->zip.get());
  std::string unpacked;
  std::uint64_t length = 0;
  for (std::string piece; !(piece = reader_->next(kPieceBytes)).empty(); length += piece.size()) {
    if (is_compressed) unpacked += piece;
  }
  check_zip(length == info.uncompressed_size && unzCloseCurrentFile(reader_->zip.get()) == UNZ_OK &&
            start <= reader_->file.bytes.size());
  return is_compressed ? SharedBytes{std::move(unpacked)} : reader_->bytes.part(start, length);
}

}  // namespace fragflow
#endif
