#include <gmock/gmock.h>

#include "helpers/models.h"
#include "support/os/files.h"
#include "support/os/temporary_folder.h"
#include "tensor/io/npy.h"
#include "tensor/io/npz.h"
#include "tensor/storage.h"

namespace veritune::testing {
namespace {

Affine random_affine(Random& random) {
  Affine affine = between(random, -9, 9);
  for (size_t variable = 0; variable < 3; ++variable) {
    affine += Affine::variable(variable) * between(random, -2, 2);
  }
  return affine;
}

TEST(Affine, ArithmeticSubstitutionAndBoundsAgreeWithEvaluation) {
  Random random(1);
  const Shape extents{3, 4, 2};
  for (int round = 0; round < 200; ++round) {
    const Affine a = random_affine(random);
    const Access others{random_affine(random), random_affine(random), random_affine(random)};
    Interval seen{1000, -1000};
    Shape at(3);
    do {
      const int64_t value = a.evaluate(at);
      const Shape inner{others[0].evaluate(at), others[1].evaluate(at), others[2].evaluate(at)};
      ASSERT_EQ((a * 3 - others[0]).evaluate(at), 3 * value - inner[0]);
      ASSERT_EQ(a.substitute(others).evaluate(at), a.evaluate(inner));
      seen = {std::min<int64_t>(seen.low, value), std::max<int64_t>(seen.high, value)};
    } while (advance(at, extents));
    EXPECT_EQ(a.bounds(ranges_of(extents)), seen);
    EXPECT_EQ(a + others[0] - a, others[0]);
  }
}

TEST(Npz, KeepsNamesTypesAndValues) {
  const TemporaryFolder folder;
  const NamedTensors written{{"a/b:0", Tensor::of<float>({2, 1}, {1.5, -2})},
                             {"größe", Tensor::of<int64_t>({}, {7})},
                             {"none", Tensor::of<double>({0}, {})}};
  write_npz(folder.path() / "x.npz", written);
  const NamedTensors read = decode_npz(as_text(read_file(folder.path() / "x.npz").bytes()));
  ASSERT_EQ(read.size(), 3);
  for (const auto& [name, tensor] : written) {
    EXPECT_EQ(read.at(name).type(), tensor.type());
    EXPECT_EQ(as_text(read.at(name).bytes()), as_text(tensor.bytes()));
  }
}

TEST(Npz, AnArchiveMayBeEmpty) {
  EXPECT_THAT(decode_npz(encode_npz({})), ::testing::IsEmpty());
}

TEST(Npz, ANameIsNeverCutShort) {
  EXPECT_THROW(encode_npz({{std::string("a\0b", 3), Tensor::of<float>({}, {1})}}), InputError);
}

TEST(Npy, EveryTruncationIsAnInputError) {
  const std::string whole = encode_npy(Tensor::of<float>({3}, {1, 2, 3}));
  EXPECT_THAT(values(decode_npy(whole)), ::testing::ElementsAre(1, 2, 3));
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_THROW(decode_npy(whole.substr(0, size)), InputError) << size;
  }
}

TEST(Storage, IsRecycledButNeverLentTwice) {
  const Recycling recycling;
  for (const size_t size : {size_t{200} << 10, size_t{3} << 20}) {
    std::shared_ptr<std::byte> first = allocate_storage(size);
    const std::shared_ptr<std::byte> second = allocate_storage(size);
    EXPECT_NE(first, second);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(first.get()) % 64, 0);
    first.get()[size - 1] = std::byte{7};
    first.reset();
    EXPECT_EQ(allocate_storage(size).get()[size - 1], std::byte{7});
  }
}

}  // namespace
}  // namespace veritune::testing
