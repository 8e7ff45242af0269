#include <gmock/gmock.h>

#include <fstream>

#include "helpers/machines.h"
#include "helpers/models.h"
#include "helpers/running.h"
#include "runtime/format/derivation.h"
#include "runtime/module.h"
#include "support/os/temporary_folder.h"

namespace veritune::testing {
namespace {

Compiled compile_adding(double number) {
  Net net;
  return compile(net.finish({net.input({2}) + number}), Sandbox().options);
}

Pages copy_of(std::span<const std::byte> bytes) {
  Pages pages(bytes.size());
  std::ranges::copy(bytes, pages.data());
  return pages;
}

TEST(Artifact, AnyTruncationOrChangedBitIsRefused) {
  const Pages file = encode_artifacts({compile_adding(1).artifact});
  const std::span<const std::byte> whole = file.bytes();
  EXPECT_EQ(decode_artifacts(copy_of(whole))[0]->model().steps.size(), 1);
  for (size_t at = 0; at < whole.size(); at += at < 64 ? 1 : 29) {
    EXPECT_THROW(decode_artifacts(copy_of(whole.first(at))), InputError) << at;
    Pages damaged = copy_of(whole);
    damaged.data()[at] ^= std::byte{1} << (at % 8);
    EXPECT_THROW(decode_artifacts(std::move(damaged)), InputError) << at;
  }
}

TEST(Module, KeepsItsWeightsWhateverBecomesOfItsFile) {
  const TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "model.vtm";
  const auto save_adding = [&](float number) {
    Net net;
    const Value addend = net.builder.constant(Tensor::of<float>({2}, {number, number}));
    save_artifacts(path,
                   {compile(net.finish({net.input({2}) + addend}), Sandbox().options).artifact});
  };
  const auto run = [](const Module& module) {
    return module.run({{"x0", Tensor::of<float>({2}, {10, 20})}}).at("y0").at(1);
  };
  save_adding(1);
  const Module replaced(load_artifacts(path)[0], 1);
  save_adding(2);
  const Module overwritten(load_artifacts(path)[0], 1);
  std::fstream(path).seekp(-64, std::ios::end) << "other weights";
  EXPECT_EQ(run(overwritten), 22);
  resize_file(path, 0);
  EXPECT_EQ(run(overwritten), 22);
  EXPECT_EQ(run(replaced), 21);
}

TEST(Module, ModulesKeepTheirOwnCodeAndHoldNoDescriptors) {
  const auto open_files = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const std::vector artifacts{compile_adding(1).artifact, compile_adding(2).artifact};
  const auto before = open_files();
  std::vector<std::unique_ptr<Module>> modules;
  modules.reserve(40);
  for (size_t i = 0; i < 40; ++i) modules.push_back(std::make_unique<Module>(artifacts[i % 2], 1));
  EXPECT_EQ(open_files(), before);
  for (size_t i = 0; i < modules.size(); ++i) {
    EXPECT_EQ(modules[i]->run({{"x0", Tensor::of<float>({2}, {10, 20})}}).at("y0").at(1),
              21 + i % 2);
  }
}

TEST(Module, RefusesCodeForAnotherInstructionSet) {
  format::ModelT model = compile_adding(1).artifact->model();
  model.isa = host_supports(Isa::neon) ? "avx2" : "neon";
  const auto foreign = std::make_shared<const Artifact>(model, Blocks());
  EXPECT_THAT([&] { Module(foreign, 1); },
              ::testing::ThrowsMessage<UnsupportedError>(::testing::HasSubstr(model.isa)));
}

TEST(Derivations, MixPlanesOrAreRefusedWhereDamaged) {
  constexpr int64_t plane = 8192;
  Random random(0);
  const auto source = std::make_shared<const Tensor>(normal(random, {plane, 2}));
  const Block stored{{source, source->bytes().data()}, 8 * plane};
  const auto sound = [&] {
    const auto row = [](int64_t size) {
      return format::make<format::PackingT>(Shape{size}, Shape{1});
    };
    auto how = std::make_shared<format::DerivationT>();
    how->offset = how->source_size = stored.size;
    how->packing = row(3 * plane);
    format::MixingT& mixing = *(how->mixing = std::make_shared<format::MixingT>());
    mixing.size = 2 * plane;
    mixing.unpacking = row(mixing.size);
    mixing.gathering = format::make<format::PackingT>(Shape{2, plane}, Shape{1, 2});
    mixing.count = 2;
    mixing.factors = {1, 0, 0.5, 0.5, 0, -1};
    return how;
  };
  const Block block = with_derived(stored, {sound()}).at(stored.size);
  ASSERT_EQ(block.size, 12 * plane);
  const auto* mixed = reinterpret_cast<const float*>(block.data.get());
  for (int64_t i = 0; i < plane; ++i) {
    ASSERT_EQ(mixed[i], source->at(2 * i));
    ASSERT_EQ(mixed[plane + i],
              static_cast<float>((source->at(2 * i) + source->at(2 * i + 1)) / 2));
    ASSERT_EQ(mixed[2 * plane + i], -source->at(2 * i + 1));
  }

  std::vector too_many(43, sound());
  for (const int64_t width : {4, 3}) {
    too_many.emplace_back(sound())->packing->width = width;
    EXPECT_THAT([&] { with_derived(stored, too_many); },
                ::testing::ThrowsMessage<InputError>(::testing::HasSubstr("no plausible size")));
  }

  const auto numbers_in = [](format::DerivationT& how) {
    format::MixingT& mixing = *how.mixing;
    std::vector numbers{&how.offset, &how.source, &how.source_size, &mixing.size, &mixing.count};
    for (const auto& it : {how.packing, mixing.unpacking, mixing.gathering}) {
      numbers.insert(numbers.end(),
                     {&it->extents.back(), &it->strides.back(), &it->offset, &it->width});
    }
    return numbers;
  };
  for (size_t number = 0; number < numbers_in(*sound()).size(); ++number) {
    for (const int64_t damage :
         {int64_t{-1}, (int64_t{1} << 40) + 1, std::numeric_limits<int64_t>::min()}) {
      const auto how = sound();
      *numbers_in(*how)[number] = damage;
      EXPECT_THROW(with_derived(stored, {how}), InputError)
          << "number " << number << " as " << damage;
    }
  }
}

TEST(Derivations, AFileStoresWhatLoadingWouldRefuseToDerive) {
  constexpr int64_t count = 16384;
  constexpr int64_t copies = 70;
  Blocks blocks;
  for (int64_t copy = 0; copy <= copies; ++copy) {
    const auto ones = std::make_shared<const Tensor>(Tensor::filled({DType::float32, {count}}, 1));
    const auto how = std::make_shared<format::DerivationT>();
    how->source_size = 4 * count;
    how->packing = format::make<format::PackingT>(Shape{count}, Shape{1});
    blocks[4 * count * copy] = {{ones, ones->bytes().data()}, 4 * count, copy > 0 ? how : nullptr};
  }
  Pages file = encode_artifacts(
      {std::make_shared<const Artifact>(compile_adding(1).artifact->model(), blocks)});
  EXPECT_LT(file.size(), 4 * count * (copies - 6));
  int64_t loaded = 0;
  const Artifacts artifacts = decode_artifacts(std::move(file));
  for (const auto& [offset, block] : artifacts[0]->weights()) loaded += block.size;
  EXPECT_EQ(loaded, 4 * count * (copies + 1));
}

}  // namespace
}  // namespace veritune::testing
