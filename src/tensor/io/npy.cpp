#include "tensor/io/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <numeric>

#include "support/arithmetic.h"
#include "support/os/files.h"
#include "support/text.h"

namespace veritune {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
/// NumPy writes a longer one only for structured dtypes.
constexpr uint32_t max_header_size = 65535;

/// What follows `'key':` in the header, which is a Python dict literal.
std::string_view field(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(fmt::format("'{}'", key)));
  const size_t start = header.find_first_not_of(": ", colon);
  if (start == std::string_view::npos) throw InputError("its header has no {}", key);
  return header.substr(start);
}

Shape parse_shape(std::string_view text) {
  const size_t close = text.find(')');
  if (!text.starts_with('(') || close == std::string_view::npos) {
    throw InputError("its header has a malformed shape");
  }
  Shape shape;
  for (size_t at = 1; (at = text.find_first_not_of(", L", at)) < close;) {
    const auto [end, error] = std::from_chars(&text[at], &text[close], shape.emplace_back());
    if (error != std::errc()) throw InputError("its header has a malformed shape");
    at = end - text.data();
  }
  validate_shape(shape);
  return shape;
}

/// The descriptor reads like '<f4': a byte order, a kind and a size.
DType parse_dtype(std::string_view text) {
  if (text.size() > 4 && text[4] == '\'' &&
      std::string_view("<>|=").find(text[1]) != std::string_view::npos) {
    if (const auto dtype = dtype_of_kind(text[2], text[3] - '0')) return *dtype;
  }
  throw InputError("its dtype {} is not a plain number", quote(text.substr(0, text.find(','))));
}

bool parse_flag(std::string_view text) {
  if (!text.starts_with("True") && !text.starts_with("False")) {
    throw InputError("its header has a malformed fortran_order");
  }
  return text.starts_with("True");
}

Tensor from_column_major(const Tensor& source) {
  Tensor tensor(source.type());
  const size_t width = size_of(tensor.dtype());
  const Shape reversed(tensor.shape().rbegin(), tensor.shape().rend());
  const Shape strides = dense_strides(tensor.shape());
  const std::span<std::byte> from = source.bytes();
  const std::span<std::byte> to = tensor.bytes();
  Shape position(reversed.size());
  for (size_t at = 0; at < from.size(); at += width, advance(position, reversed)) {
    const size_t offset =
        std::inner_product(strides.begin(), strides.end(), position.rbegin(), int64_t{0});
    std::memcpy(&to[offset * width], &from[at], width);
  }
  return tensor;
}

void swap_byte_order(const Tensor& tensor) {
  const size_t width = size_of(tensor.dtype());
  const std::span<std::byte> bytes = tensor.bytes();
  for (size_t at = 0; at < bytes.size(); at += width) {
    std::ranges::reverse(bytes.subspan(at, width));
  }
}

}  // namespace

bool is_npy(std::string_view content) {
  return content.starts_with(magic);
}

Tensor decode_npy(uint64_t size, const std::function<void(std::span<std::byte>)>& read) {
  const auto take = [&](size_t count) {
    if (count > size) throw InputError("it is truncated");
    size -= count;
    std::string text(count, '\0');
    read(std::as_writable_bytes(std::span(text)));
    return text;
  };
  if (size < magic.size() || take(magic.size()) != magic) {
    throw InputError("it is not a NumPy array");
  }
  const int version = static_cast<unsigned char>(take(2)[0]);
  if (version < 1 || version > 3) {
    throw InputError("its format has the unknown version {}", version);
  }
  const std::string length_bytes = take(version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, length_bytes.data(), length_bytes.size());
  if (length > max_header_size) throw InputError("its header has {} bytes", length);
  const std::string header = take(length);

  const std::string_view descriptor = field(header, "descr");
  const TensorType type{parse_dtype(descriptor), parse_shape(field(header, "shape"))};
  const bool is_column_major = parse_flag(field(header, "fortran_order"));
  if (size != static_cast<uint64_t>(type.byte_count())) {
    throw InputError("it has {} bytes of data, but {} needs {}", size, to_string(type),
                     type.byte_count());
  }
  Tensor tensor(type);
  read(tensor.bytes());
  if (descriptor[1] == '>') swap_byte_order(tensor);
  if (is_column_major) tensor = from_column_major(tensor);
  return type.dtype == DType::boolean ? Tensor::from_bytes(type, tensor.bytes()) : tensor;
}

Tensor decode_npy(std::string_view content) {
  return decode_npy(content.size(), [&](std::span<std::byte> destination) {
    std::ranges::copy(as_bytes(content.substr(0, destination.size())), destination.begin());
    content.remove_prefix(destination.size());
  });
}

Tensor read_npy(const InputFile& file) {
  uint64_t offset = 0;
  return decode_npy(file.size(), [&](std::span<std::byte> destination) {
    file.read(std::exchange(offset, offset + destination.size()), destination);
  });
}

std::string encode_npy(const Tensor& tensor) {
  std::string header = fmt::format(
      "{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}{}), }}", kind_of(tensor.dtype()),
      size_of(tensor.dtype()), join(tensor.shape()), tensor.shape().size() == 1 ? "," : "");
  constexpr int64_t preamble = magic.size() + 4;
  header.resize(round_up(preamble + std::ssize(header) + 1, 64) - preamble - 1, ' ');
  header += '\n';
  std::string content(magic);
  content += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  return content.append(header).append(as_text(tensor.bytes()));
}

}  // namespace veritune
