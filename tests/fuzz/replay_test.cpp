#include <gtest/gtest.h>

#include "fuzz/targets.h"
#include "helpers/models.h"
#include "support/text.h"

namespace veritune::testing {
namespace {

std::string with_bytes_changed(std::string content, Random& random) {
  const size_t at = random() % content.size();
  switch (random() % 4) {
    case 0: return content.erase(at, random() % 4 == 0 ? content.size() : 1);
    case 1: return content.insert(at, content.substr(random() % content.size(), 8));
    case 2: return content.replace(at, 1, 1, static_cast<char>(random()));
    default: return content.replace(at, 1, 1, static_cast<char>(content[at] ^ 1));
  }
}

TEST(Fuzz, EachParserTakesItsSampleAndRefusesMutationsCleanly) {
  for (const fuzz::Target& target : fuzz::targets()) {
    SCOPED_TRACE(target.name);
    const std::string sample = target.sample();
    EXPECT_NO_THROW(target.parse(sample));
    Random random(1);
    int refused = 0;
    for (int round = 0; round < scaled(200); ++round) {
      const std::string content = with_bytes_changed(sample, random);
      ASSERT_NO_THROW(refused += fuzz::accepts(target, content) ? 0 : 1) << quote(content);
    }
    EXPECT_GT(refused, 0);
  }
}

TEST(Fuzz, MutatedModelsAreImportedOrRefusedCleanly) {
  const fuzz::Target& target = *std::ranges::find(fuzz::targets(), "onnx", &fuzz::Target::name);
  Random random(1);
  int changed_and_accepted = 0;
  for (int round = 0; round < scaled(500); ++round) {
    const std::string content = fuzz::mutated_model(target.sample(), random);
    bool accepted = false;
    ASSERT_NO_THROW(accepted = fuzz::accepts(target, content)) << quote(content);
    if (accepted && content != target.sample()) ++changed_and_accepted;
  }
  EXPECT_GT(changed_and_accepted, 0);
}

}  // namespace
}  // namespace veritune::testing
