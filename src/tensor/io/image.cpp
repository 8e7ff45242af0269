#include "tensor/io/image.h"

#include <libexif/exif-data.h>
#include <stb_image.h>
#include <zlib.h>

#include <array>
#include <climits>
#include <cmath>
#include <memory>
#include <numeric>

namespace veritune {
namespace {

constexpr std::string_view png_signature = "\x89PNG\r\n\x1a\n";
constexpr std::string_view jpeg_signature = "\xff\xd8\xff";
constexpr std::string_view exif_signature("Exif\0\0", 6);

/// Red, green, blue and alpha.
using Pixel = std::array<double, 4>;

/// A view of decoded pixels, which can be mirrored and transposed without moving them.
struct Picture {
  std::shared_ptr<void> samples;
  bool has_16_bits = false;
  int64_t height = 0;
  int64_t width = 0;
  int64_t origin = 0;
  int64_t row_step = 0;
  int64_t column_step = 1;

  /// In 0..1.
  Pixel at(int64_t row, int64_t column) const {
    const int64_t first = 4 * (origin + row * row_step + column * column_step);
    const auto scaled = [](const auto* own, double full) {
      return Pixel{own[0] / full, own[1] / full, own[2] / full, own[3] / full};
    };
    return has_16_bits ? scaled(static_cast<const uint16_t*>(samples.get()) + first, UINT16_MAX)
                       : scaled(static_cast<const uint8_t*>(samples.get()) + first, UINT8_MAX);
  }
};

const unsigned char* bytes_of(std::string_view content) {
  return reinterpret_cast<const unsigned char*>(content.data());
}

void require_size(std::string_view subject, int64_t height, int64_t width) {
  if (std::min(height, width) < 1 || std::max(height, width) > max_image_side ||
      height * width > max_image_pixels) {
    throw InputError("{} {} by {} pixels; an image has 1 to {} a side, and at most {} in all",
                     subject, width, height, max_image_side, max_image_pixels);
  }
}

/// Verifies a PNG's checksums, which stb ignores, and returns its EXIF data as libexif takes it.
std::string scan_png(std::string_view content) {
  std::string exif(exif_signature);
  content.remove_prefix(png_signature.size());
  for (std::string_view kind; kind != "IEND";) {
    constexpr size_t frame = 12;  // the length, the kind and the checksum
    const auto number = [&](size_t at) {
      return exif_get_long(bytes_of(content) + at, EXIF_BYTE_ORDER_MOTOROLA);
    };
    if (content.size() < frame || number(0) > content.size() - frame) {
      throw InputError("it is truncated");
    }
    const size_t length = number(0);
    if (crc32_z(0, bytes_of(content) + 4, length + 4) != number(length + 8)) {
      throw InputError("it is damaged");
    }
    kind = content.substr(4, 4);
    if (kind == "CgBI") throw InputError("it is in Apple's variant of PNG, which is not supported");
    if (kind == "eXIf") exif += content.substr(8, length);
    content.remove_prefix(frame + length);
  }
  return exif;
}

/// A JPEG's EXIF data. libexif's own search gives up at a comment, at XMP, and at other segments.
std::string_view scan_jpeg(std::string_view content) {
  constexpr uint8_t app1 = 0xe1;
  constexpr uint8_t start_of_scan = 0xda;
  for (size_t at = 2; (at = content.find('\xff', at)) < content.size() - 3;) {
    const uint8_t marker = bytes_of(content)[++at];
    if (marker == start_of_scan) break;
    if (marker == 0xff || marker == 0) continue;  // padding
    const size_t length = exif_get_short(bytes_of(content) + at + 1, EXIF_BYTE_ORDER_MOTOROLA);
    const std::string_view payload = content.substr(at + 3, std::max<size_t>(length, 2) - 2);
    if (marker == app1 && payload.starts_with(exif_signature)) return payload;
    at += 1 + length;
  }
  return exif_signature;
}

/// 1 is upright.
int orientation_in(std::string_view content) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(bytes_of(content), content.size()), exif_data_unref);
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return 1;
  return exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
}

Picture upright(Picture picture, int orientation) {
  if (orientation < 1 || orientation > 8) return picture;
  if (orientation > 4) {
    std::swap(picture.height, picture.width);
    std::swap(picture.row_step, picture.column_step);
  }
  const auto mirror = [&](int64_t extent, int64_t& step) {
    picture.origin += (extent - 1) * step;
    step = -step;
  };
  const int turn = (orientation - 1) % 4;
  if (turn == 1 || turn == 2) mirror(picture.width, picture.column_step);
  if (turn == 2 || turn == 3) mirror(picture.height, picture.row_step);
  return picture;
}

Picture decode(std::string_view content) {
  if (!is_image(content)) throw InputError("it is neither a PNG nor a JPEG");
  if (content.size() > INT_MAX) throw InputError("it is an image of over 2 GB");
  const bool is_png = content.starts_with(png_signature);
  const int orientation =
      is_png ? orientation_in(scan_png(content)) : orientation_in(scan_jpeg(content));
  const unsigned char* bytes = bytes_of(content);
  const int size = static_cast<int>(content.size());
  int width = 0;
  int height = 0;
  int channels = 0;
  if (stbi_info_from_memory(bytes, size, &width, &height, &channels) == 0) {
    throw InputError("it is damaged, too large, or a kind of {} that is not supported",
                     is_png ? "PNG" : "JPEG");
  }
  require_size("it has", height, width);
  // A JPEG spends a bit or more on each block of 8 by 8. stb would invent the pixels of one that
  // does not.
  if (!is_png && int64_t{height} * width > int64_t{size} * 8 * 64) {
    throw InputError("it is truncated");
  }
  const bool has_16_bits = stbi_is_16_bit_from_memory(bytes, size) != 0;
  void* samples =
      has_16_bits
          ? static_cast<void*>(stbi_load_16_from_memory(bytes, size, &width, &height, &channels, 4))
          : stbi_load_from_memory(bytes, size, &width, &height, &channels, 4);
  if (samples == nullptr) throw InputError("it is damaged or truncated");
  return upright({.samples = {samples, stbi_image_free},
                  .has_16_bits = has_16_bits,
                  .height = height,
                  .width = width,
                  .row_step = width},
                 orientation);
}

/// The source pixels that make one resized pixel, along one axis.
struct Taps {
  int64_t first = 0;
  std::vector<double> weights;
};

/// For the middle `kept` pixels, once `source` have become `scaled`. The filter is Pillow's
/// bilinear one: a triangle that widens when shrinking, and is cut off at the edges.
std::vector<Taps> taps_for(int64_t source, int64_t scaled, int64_t kept) {
  const double scale = static_cast<double>(source) / static_cast<double>(scaled);
  const double radius = std::max(scale, 1.0);
  const double skipped =
      std::nearbyint(static_cast<double>(scaled - kept) / 2);  // to even, as torchvision
  std::vector<Taps> all(kept);
  for (int64_t pixel = 0; pixel < kept; ++pixel) {
    const double centre = (skipped + static_cast<double>(pixel) + 0.5) * scale;
    auto& [first, weights] = all[pixel];
    first = std::max<int64_t>(std::llround(centre - radius), 0);
    const int64_t end = std::min<int64_t>(std::llround(centre + radius), source);
    for (int64_t tap = first; tap < end; ++tap) {
      weights.push_back(
          std::max(1 - std::abs(static_cast<double>(tap) + 0.5 - centre) / radius, 0.0));
    }
    const double sum = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (double& weight : weights) weight /= sum;
  }
  return all;
}

template <class Source>
Pixel blend(const Taps& taps, Source source) {
  Pixel sum{};
  int64_t position = taps.first;
  for (const double weight : taps.weights) {
    const Pixel pixel = source(position++);
    for (size_t channel = 0; channel < sum.size(); ++channel) {
      sum[channel] += weight * pixel[channel];
    }
  }
  return sum;
}

struct Resampling {
  std::vector<Taps> rows;
  std::vector<Taps> columns;
};

Resampling resampling_for(const Picture& picture, const ImageFormat& format) {
  const int64_t height = format.height.value_or(format.short_side.value_or(picture.height));
  const int64_t width = format.width.value_or(format.short_side.value_or(picture.width));
  require_size("it is to have", height, width);
  int64_t scaled_height = height;
  int64_t scaled_width = width;
  if (const std::optional<int64_t> side = format.short_side) {
    if (*side > max_image_side) {
      throw InputError("an image has at most {} pixels a side", max_image_side);
    }
    scaled_height = *side * picture.height / std::min(picture.height, picture.width);
    scaled_width = *side * picture.width / std::min(picture.height, picture.width);
    if (scaled_height < height || scaled_width < width) {
      throw InputError("resized to {} by {} pixels, it is too small for a crop of {} by {}",
                       scaled_width, scaled_height, width, height);
    }
  }
  return {taps_for(picture.height, scaled_height, height),
          taps_for(picture.width, scaled_width, width)};
}

void validate(const ImageFormat& format) {
  ensure(format.channels == 1 || format.channels == 3 || format.channels == 4,
         "an image is grey, RGB or RGBA");
  if (!is_float(format.dtype) && format.dtype != DType::uint8) {
    throw InputError("an image can become floats or uint8, but not {}", name_of(format.dtype));
  }
  if (!is_float(format.dtype) &&
      (format.mean != std::vector{0.0} || format.deviation != std::vector{1.0})) {
    throw InputError("an image that stays uint8 takes no mean or standard deviation");
  }
  for (const int64_t count : {std::ssize(format.mean), std::ssize(format.deviation)}) {
    if (count != 1 && count != format.channels) {
      throw InputError(
          "the mean or standard deviation has {} numbers, but the input's channel count is {}",
          count, format.channels);
    }
  }
  if (std::ranges::min(format.deviation) <= 0) {
    throw InputError("a standard deviation must be positive");
  }
}

Scalar element_of(const Pixel& pixel, size_t channel, const ImageFormat& format) {
  const double value = format.channels == 1 ? 0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2]
                                            : pixel[channel];
  if (format.dtype == DType::uint8) return Scalar::of(format.dtype, std::round(value * UINT8_MAX));
  return Scalar::of(format.dtype, (value - format.mean[channel % format.mean.size()]) /
                                      format.deviation[channel % format.deviation.size()]);
}

}  // namespace

bool is_image(std::string_view content) {
  return content.starts_with(png_signature) || content.starts_with(jpeg_signature);
}

Tensor decode_image(std::string_view content, const ImageFormat& format) {
  validate(format);
  const Picture picture = decode(content);
  const Resampling resampling = resampling_for(picture, format);
  const int64_t height = std::ssize(resampling.rows);
  const int64_t width = std::ssize(resampling.columns);
  Tensor tensor({format.dtype, format.channels_last ? Shape{height, width, format.channels}
                                                    : Shape{format.channels, height, width}});
  std::byte* elements = tensor.bytes().data();
  const size_t element_size = size_of(format.dtype);
  std::vector<Pixel> line(picture.width);
  for (int64_t row = 0; row < height; ++row) {
    for (int64_t column = 0; column < picture.width; ++column) {
      line[column] =
          blend(resampling.rows[row], [&](int64_t tap) { return picture.at(tap, column); });
    }
    for (int64_t column = 0; column < width; ++column) {
      const Pixel pixel = blend(resampling.columns[column], [&](int64_t tap) { return line[tap]; });
      for (int64_t channel = 0; channel < format.channels; ++channel) {
        const int64_t position = format.channels_last
                                     ? (row * width + column) * format.channels + channel
                                     : (channel * height + row) * width + column;
        const Scalar element = element_of(pixel, channel, format);
        std::memcpy(elements + position * element_size, &element.bits, element_size);
      }
    }
  }
  return tensor;
}

}  // namespace veritune
