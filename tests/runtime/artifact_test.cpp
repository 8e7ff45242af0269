#include <gmock/gmock.h>

#include <fstream>

#include "helpers/machines.h"
#include "helpers/models.h"
#include "helpers/running.h"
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

}  // namespace
}  // namespace veritune::testing
