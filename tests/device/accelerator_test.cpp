#include "target/accelerator.h"

#include <gmock/gmock.h>

#include "runtime/harness/timing.h"
#include "support/error.h"

namespace veritune {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Accelerator, IsPickedByAnyPartOfItsNameOrPlatform) {
  const std::vector<Accelerator> devices{
      {.name = "pthread-zen",
       .platform = "Portable Computing Language (POCL)",
       .family = Family::cpu,
       .units = 64},
      {.name = "Radeon", .platform = "rusticl (MESA)", .is_gpu = true, .units = 8},
      {.name = "Radeon #2", .platform = "rusticl (MESA)", .is_gpu = true, .units = 16}};
  EXPECT_EQ(pick_accelerator(Api::opencl, devices, "local").name, "Radeon #2");
  EXPECT_EQ(pick_accelerator(Api::opencl, devices, "pocl").name, "pthread-zen");
  EXPECT_EQ(pick_accelerator(Api::opencl, devices, "Radeon").name, "Radeon");
  EXPECT_THAT([&] { pick_accelerator(Api::opencl, devices, "rusticl"); },
              ThrowsMessage<InputError>(HasSubstr("several")));
  EXPECT_THAT([&] { pick_accelerator(Api::opencl, devices, "mali"); },
              ThrowsMessage<InputError>(HasSubstr("pthread-zen")));
  EXPECT_THROW(pick_accelerator(Api::opencl, devices, "2"), InputError);
  EXPECT_THROW(pick_accelerator(Api::opencl, {}, "local"), DeviceError);
}

TEST(Accelerator, HasAFamily) {
  EXPECT_EQ(family_of("Mali-G76 r0p0 ARM", false, 4), Family::mali);
  EXPECT_EQ(family_of("Immortalis-G720 ARM", false, 4), Family::mali);
  EXPECT_EQ(family_of("QUALCOMM Adreno(TM) QUALCOMM", false, 1), Family::adreno);
  EXPECT_EQ(family_of("NVIDIA H100", false, 1), Family::desktop);
  EXPECT_EQ(family_of("pthread-cortex-a76 Qualcomm", true, 4), Family::cpu);
}

TEST(Timing, AProfileIsBelievedOnlyAsFarAsTheClockBearsItOut) {
  EXPECT_EQ(believed_seconds(95, 100, 2), 95);
  EXPECT_EQ(believed_seconds(0, 100, 2), 94);
  EXPECT_EQ(believed_seconds(1e6, 100, 2), 100);
  EXPECT_GT(believed_seconds(0, 2, 2), 0);
  EXPECT_EQ(believed_seconds(5e-6, 65e-6, 60e-6), 5e-6);
  EXPECT_EQ(believed_seconds(1e-9, 64e-6, 60e-6), 16e-6);
}

}  // namespace
}  // namespace veritune
