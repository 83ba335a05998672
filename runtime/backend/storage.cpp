#include "runtime/backend/storage.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "base/errors.h"
#include "runtime/backend/draw_queue.h"
#include "runtime/backend/rehearsal.h"

namespace fragflow {
namespace {

/// Keeps every position that a shader works out, those of spare fragments included, within an int.
constexpr std::int64_t kMaxStoredTexels = std::int64_t{1} << 30;
/// How many go to the driver at a time, so that an upload needs no second copy of a large tensor.
constexpr int kUploadedTexels = 1 << 18;

/// Rounds up by at most an eighth, so that tensors of similar size share textures. It avoids powers of two: llvmpipe
/// compiles a shader again whenever one of its textures changes between such a height and any other.
int height_class(int rows) {
  const int step = std::max(1, static_cast<int>(std::bit_floor(static_cast<unsigned>(rows))) / 8);
  const int height = std::max(3, ceil_div(rows, step) * step);
  return std::has_single_bit(static_cast<unsigned>(height)) ? height + 1 : height;
}

/// The rows to leave empty above a result, so that its middle lies between two of the bands that a driver deals out to
/// its threads (`Tuning::band_rows`). None if the result is too small or too large to gain, or there is no room.
int balancing_rows(int rows, int band, int side) {
  if (rows < band / 4 || rows > 16 * band || rows + band > side) return 0;
  return (band - rows / 8 * 4 % band) % band;
}

glsl::Fold fold_for(const glsl::Layout& layout, const DeviceInfo& device, const Tuning& tuning, bool is_drawn) {
  const std::int64_t positions = layout.positions();
  const auto side = static_cast<int>(std::bit_floor(static_cast<unsigned>(device.max_texture_size)));
  const int max_pages = device.max_texture_layers / layout.planes;
  const std::int64_t capacity = std::min(std::int64_t{side} * side * max_pages, kMaxStoredTexels / layout.planes);
  if (positions > capacity) {
    throw resource_exhausted("a tensor of {} texels is past the device's limit of {}", positions * layout.planes,
                             capacity * layout.planes);
  }
  std::int64_t width = kLeastTextureWidth;
  while (width < side && positions > width * std::min<std::int64_t>(width * tuning.aspect, side * 7 / 8)) width *= 2;
  const auto rows = static_cast<int>(ceil_div(positions, width));
  const int top = is_drawn ? balancing_rows(rows, tuning.band_rows, side) : 0;
  if (rows <= side) return {static_cast<int>(width), std::min(height_class(top + rows), side), 1, top};
  // Lower pages waste less of the last one.
  int height = side;
  while (height > 1 && ceil_div(rows, height / 2) <= std::min(max_pages, 16)) height /= 2;
  return {side, height, ceil_div(rows, height)};
}

glsl::Encoding encoding_of(gl::Format format) {
  using enum glsl::Encoding;
  return format == gl::Format::float32   ? real
         : format == gl::Format::float16 ? real_half
         : format == gl::Format::int32   ? integer
                                         : real_bits;
}

}  // namespace

gl::Format format_for(const Engine& engine, DType dtype, Width width) {
  if (dtype == DType::int32 || dtype == DType::boolean) return gl::Format::int32;
  const gl::Capabilities& capabilities = engine.context.capabilities();
  if (capabilities.device.precision == Precision::half && width == Width::half) return gl::Format::float16;
  return capabilities.renders_float32 ? gl::Format::float32 : gl::Format::float_bits;
}

Storage::Storage(Engine& engine, const glsl::Layout& layout, gl::Format format, Filling filling)
    : engine_{engine.shared_from_this()} {
  const glsl::Fold fold =
      fold_for(layout, engine.context.capabilities().device, engine.tuning, filling == Filling::draw);
  kind_ = {{format, fold.width, fold.height, fold.pages * layout.planes}, engine.queue != nullptr};
  placement_ = {layout, fold, encoding_of(format)};
  if (filling == Filling::upload || (engine.rehearsal == nullptr && engine.queue == nullptr)) texture();
}

Storage::~Storage() {
  if (texture_) engine_->pool.release(kind_, std::move(texture_));
}

const gl::Texture& Storage::texture() {
  if (!texture_) texture_ = engine_->pool.acquire(kind_);
  return *texture_;
}

int Storage::rows_in_page(int page) const {
  const std::int64_t rows = ceil_div(placement_.layout.positions(), spec().width);
  return static_cast<int>(std::min<std::int64_t>(rows - std::int64_t{page} * spec().height, spec().height));
}

void Storage::upload(const WordSource& next_words) {
  const glsl::Layout& layout = placement_.layout;
  const int row_texels = layout.texels();
  const auto words_before = [&](std::int64_t texel) {
    return texel / row_texels * layout.row_length + texel % row_texels * 4;
  };
  const int band = std::max(1, kUploadedTexels / spec().width);
  std::vector<std::int32_t> texels;
  for (int page = 0; page < placement_.fold.pages; ++page) {
    for (int top = 0; top < rows_in_page(page); top += band) {
      const int rows = std::min(band, rows_in_page(page) - top);
      const std::int64_t first = (std::int64_t{page} * spec().height + top) * spec().width;
      const std::int64_t last = std::min(first + std::int64_t{rows} * spec().width, layout.positions());
      // In checked mode the padding is NaN, as it is in a drawn tensor.
      texels.assign(std::size_t{4} * rows * spec().width, engine_->options.checked ? 0x7fc00000 : 0);
      const auto* words = static_cast<const char*>(next_words(words_before(last) - words_before(first)));
      for (std::int64_t texel = first, column = first % row_texels; texel < last;
           texel += row_texels - std::exchange(column, 0)) {
        const std::size_t bytes = 4 * std::min(layout.row_length - 4 * column, 4 * (last - texel));
        std::memcpy(&texels[4 * (texel - first)], words, bytes);
        words += bytes;
      }
      engine_->context.upload(*texture_, page, top, rows, texels.data());
    }
  }
  ++engine_->counts.uploads;
}

void Storage::download(void* words) {
  if (engine_->rehearsal != nullptr) throw RehearsalOver{};
  if (engine_->queue != nullptr) engine_->queue->before_reading();
  complete(*this);
  const glsl::Layout& layout = placement_.layout;
  const std::size_t row_bytes = std::size_t{4} * layout.row_length;
  std::vector<std::int32_t> texels(ceil_div(layout.positions(), spec().width) * spec().width * 4);
  const std::shared_ptr<gl::Download> started = started_download_.lock();
  for (int plane = 0; plane < std::min(layout.planes, layout.rows); ++plane) {
    for (int page = 0; page < placement_.fold.pages; ++page) {
      const int layer = page * layout.planes + plane;
      void* place = texels.data() + std::int64_t{page} * spec().width * spec().height * 4;
      started ? engine_->context.download(*started, layer, place)
              : engine_->context.download(*texture_, layer, placement_.fold.top, rows_in_page(page), place);
    }
    for (int row = 0; row < layout.rows; ++row) {
      const std::int64_t stored = layout.stored_row(row);
      if ((stored & (layout.planes - 1)) != plane) continue;
      std::memcpy(static_cast<char*>(words) + row * row_bytes, &texels[stored / layout.planes * layout.texels() * 4],
                  row_bytes);
    }
  }
  if (!started) ++engine_->counts.readbacks;
}

std::shared_ptr<gl::Download> Storage::start_download() {
  if (auto started = started_download_.lock()) return started;
  complete(*this);
  std::vector<int> rows(spec().layers);
  for (int layer = 0; layer < spec().layers; ++layer) rows[layer] = rows_in_page(layer / placement_.layout.planes);
  std::shared_ptr<gl::Download> started = engine_->context.start_download(*texture_, placement_.fold.top, rows);
  started_download_ = started;
  ++engine_->counts.readbacks;
  return started;
}

glsl::Layout plain_layout(const Shape& shape) {
  const auto longer = std::find_if(shape.dims().rbegin(), shape.dims().rend(), [](int length) { return length > 1; });
  const int row_length = longer == shape.dims().rend() ? 1 : *longer;
  return {.rows = static_cast<int>(shape.elements() / row_length), .row_length = row_length};
}

}  // namespace fragflow
