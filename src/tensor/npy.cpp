#include "tensor/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "support/arithmetic.h"
#include "support/files.h"
#include "support/text.h"

namespace veritune {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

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
  if (text.size() > 4 && text[4] == '\'') {
    if (const auto dtype = dtype_of_kind(text[2], text[3] - '0')) return *dtype;
  }
  throw InputError("its dtype {} is not a plain number", quote(text.substr(0, text.find(','))));
}

void copy_from_column_major(std::string_view source, const Tensor& tensor) {
  const size_t width = size_of(tensor.dtype());
  const Shape reversed(tensor.shape().rbegin(), tensor.shape().rend());
  const Shape strides = dense_strides(tensor.shape());
  Shape position(reversed.size());
  for (size_t from = 0; from < source.size(); from += width, advance(position, reversed)) {
    int64_t to = 0;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      to += strides[axis] * position[strides.size() - 1 - axis];
    }
    std::memcpy(&tensor.bytes()[to * width], &source[from], width);
  }
}

}  // namespace

Tensor decode_npy(std::string_view content) {
  if (content.size() < 12 || !content.starts_with(magic)) {
    throw InputError("it is not a NumPy array");
  }
  const size_t length_width = content[magic.size()] == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &content[magic.size() + 2], length_width);
  content.remove_prefix(magic.size() + 2 + length_width);
  if (content.size() < length) throw InputError("it is truncated");
  const std::string_view header = content.substr(0, length);
  content.remove_prefix(length);

  const std::string_view descriptor = field(header, "descr");
  const TensorType type{parse_dtype(descriptor), parse_shape(field(header, "shape"))};
  if (std::ssize(content) != type.byte_count()) {
    throw InputError("it has {} bytes of data, but {} needs {}", content.size(), to_string(type),
                     type.byte_count());
  }
  Tensor tensor(type);
  const std::span<std::byte> bytes = tensor.bytes();
  if (field(header, "fortran_order").starts_with("True")) {
    copy_from_column_major(content, tensor);
  } else {
    std::ranges::copy(as_bytes(content), bytes.begin());
  }
  if (descriptor[1] == '>') {
    const size_t width = size_of(type.dtype);
    for (size_t at = 0; at < bytes.size(); at += width) {
      std::ranges::reverse(bytes.subspan(at, width));
    }
  }
  return tensor;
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
