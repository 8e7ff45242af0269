#include "probe/periodic.h"

#include <gmock/gmock.h>

#include <numeric>

#include "probe/summary.h"

namespace veritune::probe {
namespace {

TEST(Periodic, RepeatsWhatLiesBetweenTheMargins) {
  const Periods periods{{5, 3, 1, 1, 2}, {2, 2}, {7, 5, 1, 2, 1}};
  std::vector<float> small(small_size(periods));
  std::iota(small.begin(), small.end(), 0.0F);
  std::vector<float> expected;
  for (const int outer : {0, 1, 1, 1, 2}) {
    for (const int middle : {0, 1}) {
      for (const int inner : {0, 1, 2, 1, 2, 3, 4}) {
        expected.push_back(10 * outer + 5 * middle + inner);
      }
    }
  }
  const auto bytes = std::as_bytes(std::span(small));
  for (int64_t first = 0; first < large_size(periods); ++first) {
    std::vector<float> rest(large_size(periods) - first);
    expand(periods, sizeof(float), bytes, std::as_writable_bytes(std::span(rest)), first);
    EXPECT_THAT(rest, ::testing::ElementsAreArray(expected.begin() + first, expected.end()));
  }

  std::vector<float> tolerances(small.size(), 0.001F);
  tolerances[11] = INFINITY;
  const Summary summary = summarize(DType::float32, bytes, tolerances, periods);
  for (size_t i = 0; i < expected.size(); ++i) {
    std::vector<float> wrong = expected;
    wrong[i] += 1;
    EXPECT_EQ(matches(DType::float32, std::as_bytes(std::span(wrong)), summary), expected[i] == 11);
  }
}

}  // namespace
}  // namespace veritune::probe
