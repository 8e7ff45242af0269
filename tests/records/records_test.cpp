#include "records/records.h"

#include <SQLiteCpp/Database.h>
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
    SQLite::Database(path, SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE).exec(statements);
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
  EXPECT_EQ(summarize_store(path).kernels.at(0).best_schedule, "confirmed");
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
  const std::string content("right\0\xff", 7);
  for (int key = 0; key < 40; ++key) {
    records.cache(cached_answers, std::to_string(key), as_bytes(content));
    records.cache(cached_probes, std::to_string(key), as_bytes("probes"));
  }
  EXPECT_EQ(records.cached(cached_answers, "7"), std::nullopt);
  EXPECT_EQ(records.cached(cached_answers, "8"), content);
  EXPECT_EQ(records.cached(cached_probes, "0"), "probes");
  execute("UPDATE cache SET content = CAST(replace(content, 'right', 'wrong') AS BLOB)");
  EXPECT_EQ(records.cached(cached_answers, "39"), std::nullopt);
}

TEST_F(Store, FindsTheBestChampionsOfAStructure) {
  open().add(timed("default", 3, true));
  open().add(timed("tuned", 2, true));
  open().add(timed("lucky", 1, false));
  open().set_key("k", {"float32 contract/1", {40, 256, int64_t{1} << 40}});
  EXPECT_THAT(
      open().champions("float32 contract/1"),
      ElementsAre(::testing::FieldsAre("k", ElementsAre(40, 256, int64_t{1} << 40), "tuned")));
  EXPECT_THAT(open().champions("float32 add/1"), ElementsAre());
  EXPECT_THAT(open({"gpu", 2, "1.0"}).champions("float32 contract/1"), ElementsAre());
}

TEST_F(Store, OfVersion1IsReadThoughItCannotBeMigrated) {
  open().add(timed("stored", 2, true));
  execute("DROP TABLE kernels; DROP TABLE cache; PRAGMA user_version = 1");
  // As in a read-only folder, no journal can be made, whoever runs the test.
  std::filesystem::create_symlink("missing/journal", path.string() + "-journal");
  std::vector<std::string> warnings;
  const WarningScope scope([&](const std::string& message) { warnings.push_back(message); });
  Records records = open();
  records.set_key("k", {"s", {}});
  EXPECT_EQ(records.champions("s").at(0).schedule, "stored");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("it is read, but nothing will be remembered")));
  EXPECT_EQ(summarize_store(path).version, 1);
}

TEST_F(Store, RefusesANewerOrForeignDatabaseAndLeavesItAlone) {
  open();
  execute("PRAGMA user_version = 3");
  EXPECT_THAT([&] { open(); }, ThrowsMessage<InputError>(HasSubstr("format version 3")));

  std::filesystem::remove(path);
  execute("CREATE TABLE diary (entry)");
  const std::string before(as_text(read_file(path).bytes()));
  EXPECT_THAT([&] { open(); }, ThrowsMessage<InputError>(HasSubstr("another program's")));
  EXPECT_EQ(as_text(read_file(path).bytes()), before);
}

}  // namespace
}  // namespace veritune::testing
