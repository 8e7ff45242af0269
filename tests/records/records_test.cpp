#include "records/records.h"

#include <gmock/gmock.h>

#include "support/log.h"
#include "support/os/files.h"
#include "support/os/temporary_folder.h"

namespace veritune::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Store : public ::testing::Test {
 protected:
  Records open(const RecordScope& scope = {"cpu", 2, "1.0"}) const { return {path, scope}; }
  void execute(const std::string& statements) const {
    sqlite::Database(path, sqlite::Database::Access::create).execute(statements);
  }

  TemporaryFolder folder;
  std::filesystem::path path = folder.path() / "records.db";
};

TrialRecord timed(const std::string& schedule, double seconds, bool champion) {
  return {"k", schedule, "a'); DROP TABLE trials; --", "passed", "", seconds, champion};
}

std::vector<std::string> champions(Records records) {
  std::vector<std::string> schedules;
  for (const TrialRecord& trial : records.trials("k")) {
    if (trial.champion) schedules.push_back(trial.schedule);
  }
  return schedules;
}

TEST_F(Store, OnlyChampionsCanBeBestAndOnlyInTheirScope) {
  open().add(timed("default", 3, true));
  open().add(timed("lucky", 1, false));
  open().add(timed("confirmed", 2, true));
  EXPECT_THAT(champions(open()), ElementsAre("confirmed", "default"));
  EXPECT_EQ(summarize_store(path).at(0).best_schedule, "confirmed");
  for (const RecordScope& other :
       {RecordScope{"gpu", 2, "1.0"}, {"cpu", 1, "1.0"}, {"cpu", 2, "1.1"}}) {
    EXPECT_TRUE(open(other).trials("k").empty());
  }
}

TEST_F(Store, RevokingLeavesTheEarlierChampionBest) {
  open().add(timed("default", 3, true));
  open().add(timed("faster alone", 2, true));
  open({"cpu", 1, "1.0"}).add(timed("faster alone", 2, true));
  open().revoke_champion("k", 3);
  EXPECT_THAT(champions(open()), ElementsAre("default"));
  EXPECT_EQ(open().trials("k").size(), 2);
  EXPECT_THAT(champions(open({"cpu", 1, "1.0"})), ElementsAre("faster alone"));
}

TEST_F(Store, ARejectionOverrulesAChampionForGood) {
  open().add(timed("flaky", 1, true));
  open().add({"k", "flaky", "", "wrong-output", "once"});
  open().add(timed("flaky", 1, true));
  EXPECT_THAT(champions(open()), ElementsAre());
  EXPECT_EQ(open().trials("k").at(0).seconds, std::nullopt);
}

TEST_F(Store, GoesOnInMemoryWhenWritingFails) {
  open().add(timed("stored", 2, true));
  Records records = open();
  std::filesystem::rename(path, folder.path() / "moved.db");  // SQLite then refuses to write
  std::vector<std::string> warnings;
  const WarningScope scope([&](const std::string& message) { warnings.push_back(message); });
  records.add(timed("first", 1, true));
  records.add(timed("second", 3, true));
  EXPECT_EQ(records.trials("k").size(), 3);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("cannot write the record store")));
}

TEST_F(Store, KeepsTheLatestAnswersAndIgnoresADamagedOne) {
  Records records = open();
  for (int model = 0; model < 40; ++model) {
    records.set_answer(std::to_string(model), as_bytes("right"));
  }
  EXPECT_EQ(records.answer("0"), std::nullopt);
  EXPECT_EQ(records.answer("39"), "right");
  execute("UPDATE answers SET answer = 'wrong'");
  EXPECT_EQ(records.answer("39"), std::nullopt);
}

TEST_F(Store, RefusesANewerOrForeignDatabaseAndLeavesItAlone) {
  open();
  execute("PRAGMA user_version = 2");
  EXPECT_THAT([&] { open(); }, ThrowsMessage<InputError>(HasSubstr("format version 2")));

  std::filesystem::remove(path);
  execute("CREATE TABLE diary (entry)");
  const std::string before(as_text(read_file(path).bytes()));
  EXPECT_THAT([&] { open(); }, ThrowsMessage<InputError>(HasSubstr("another program's")));
  EXPECT_EQ(as_text(read_file(path).bytes()), before);
}

}  // namespace
}  // namespace veritune::testing
