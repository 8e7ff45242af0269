#include "probe/summary.h"

#include <gmock/gmock.h>

#include <bit>
#include <cmath>

#include "helpers/models.h"
#include "probe/compare.h"

namespace veritune::testing {
namespace {

probe::Summary summary_of(const std::vector<float>& expected,
                          const std::vector<float>& tolerances = {}) {
  return probe::summarize(DType::float32, std::as_bytes(std::span(expected)), tolerances);
}

bool fits(const std::vector<float>& actual, const probe::Summary& summary) {
  return probe::matches(DType::float32, std::as_bytes(std::span(actual)), summary);
}

TEST(Summary, OfAnExactProbeNoticesEachChangedBitAndEachSwap) {
  Random random(1);
  const std::vector<float> right = values(normal(random, {100}));
  const probe::Summary summary = summary_of(right);
  EXPECT_TRUE(fits(right, summary));
  for (size_t i = 0; i < right.size(); ++i) {
    std::vector<float> wrong = right;
    wrong[i] = std::bit_cast<float>(std::bit_cast<uint32_t>(wrong[i]) ^ 1U << i % 32);
    EXPECT_FALSE(fits(wrong, summary)) << i;
    wrong = right;
    std::swap(wrong[i], wrong[(i + 7) % wrong.size()]);
    EXPECT_FALSE(fits(wrong, summary)) << i;
  }
}

TEST(Summary, TakesAnyZeroAndAnyNanButPoison) {
  for (const std::vector<float>& tolerances :
       {std::vector<float>(), std::vector<float>(3, 1e-6F)}) {
    const probe::Summary summary = summary_of({0, NAN, INFINITY}, tolerances);
    std::vector<float> actual{-0.0F, -NAN, INFINITY};
    EXPECT_TRUE(fits(actual, summary));
    EXPECT_FALSE(fits({0, NAN, -INFINITY}, summary));
    EXPECT_FALSE(fits({NAN, 0, INFINITY}, summary));
    probe::poison(std::as_writable_bytes(std::span(&actual[1], 1)), 4, probe::Poison::result);
    EXPECT_FALSE(fits(actual, summary));
  }
}

TEST(Summary, OfABoundedProbeTakesAllThatIsWithinItsBoundsAndLittleElse) {
  Random random(2);
  const std::vector<float> right = values(normal(random, {3000}));
  std::vector<float> tolerances(right.size(), 1e-5F);
  tolerances[5] = INFINITY;
  const probe::Summary summary = summary_of(right, tolerances);
  const auto shifted = [&](float by) {
    std::vector<float> all = right;
    for (float& element : all) element += by;
    all[5] = NAN;
    return all;
  };
  EXPECT_TRUE(fits(shifted(9e-6F), summary));
  EXPECT_FALSE(fits(shifted(2e-5F), summary));
  std::vector<float> one_off = right;
  one_off[2999] += 0.01F;
  EXPECT_FALSE(fits(one_off, summary));
  std::fill_n(tolerances.begin(), 2999, INFINITY);
  EXPECT_TRUE(fits(right, summary_of(right, tolerances)));
  EXPECT_FALSE(fits(one_off, summary_of(right, tolerances)));
}

}  // namespace
}  // namespace veritune::testing
