#include "tensor/dtype.h"

#include <array>

namespace veritune {
namespace {

struct Traits {
  std::string_view name;
  char kind;
  size_t size;
};

// In the order of the enumeration.
constexpr std::array<Traits, 13> traits{{
    {"bool", 'b', 1},
    {"int8", 'i', 1},
    {"int16", 'i', 2},
    {"int32", 'i', 4},
    {"int64", 'i', 8},
    {"uint8", 'u', 1},
    {"uint16", 'u', 2},
    {"uint32", 'u', 4},
    {"uint64", 'u', 8},
    {"float16", 'f', 2},
    {"float32", 'f', 4},
    {"float64", 'f', 8},
    {"bfloat16", 'V', 2},
}};

template <class Predicate>
std::optional<DType> find_dtype(Predicate matches) {
  for (size_t index = 0; index < traits.size(); ++index) {
    if (matches(traits[index])) return static_cast<DType>(index);
  }
  return std::nullopt;
}

}  // namespace

std::string_view name_of(DType dtype) {
  return traits[static_cast<size_t>(dtype)].name;
}

std::optional<DType> dtype_named(std::string_view name) {
  return find_dtype([&](const Traits& entry) { return entry.name == name; });
}

char kind_of(DType dtype) {
  return traits[static_cast<size_t>(dtype)].kind;
}

std::optional<DType> dtype_of_kind(char kind, size_t size) {
  return find_dtype([&](const Traits& entry) { return entry.kind == kind && entry.size == size; });
}

DType integer_dtype(size_t size, bool is_signed) {
  const auto first = static_cast<int>(is_signed ? DType::int8 : DType::uint8);
  return static_cast<DType>(first + std::countr_zero(size));
}

size_t size_of(DType dtype) {
  return traits[static_cast<size_t>(dtype)].size;
}

}  // namespace veritune
