#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "tensor/tensor.h"

namespace veritune {

/// These hold for a file, and for what it is resized to.
inline constexpr int64_t max_image_side = 65535;
inline constexpr int64_t max_image_pixels = int64_t{1} << 26;

/// What an image is to become.
struct ImageFormat {
  DType dtype = DType::float32;  ///< a float is scaled to 0..1, and uint8 to 0..255
  int64_t channels = 3;          ///< grey, RGB or RGBA
  bool channels_last = false;
  /// By default `short_side`, else the image's own.
  std::optional<int64_t> height;
  std::optional<int64_t> width;
  /// Scale the short side to this and crop the centre, instead of stretching the whole image.
  std::optional<int64_t> short_side;
  /// Floats become (x - mean) / deviation. Each has one number, or one for each channel.
  std::vector<double> mean = {0};
  std::vector<double> deviation = {1};
};

/// Whether it starts like a PNG or a JPEG.
bool is_image(std::string_view content);

/// [channels, height, width] or [height, width, channels], upright as its EXIF data says.
Tensor decode_image(std::string_view content, const ImageFormat& format);

}  // namespace veritune
