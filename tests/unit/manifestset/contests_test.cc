#include "gateway/manifestset/contests.h"

#include <gmock/gmock.h>

namespace lockstep::gateway::manifestset {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// Passes over one object whose field /a is at stake, each with the tally that the last one stored.
class ContestsTest : public ::testing::Test {
 protected:
  Contests Load() const { return {stored_, generation_, now_}; }

  // `writer` has changed the field, or nobody has if that is empty. Returns whether it was
  // corrected.
  bool Pass(const std::string& writer) {
    Contests contests = Load();
    apply::Result object{.resource = kube::kConfigMaps, .key = {"ns", "c"}, .origin = "here"};
    const bool corrects = !writer.empty() && contests.Yielded().empty();
    if (corrects) {
      object.outcome = apply::Outcome::kUpdated;
      naming::v1::Difference& difference = *object.decision.add_differences();
      difference.set_path("a");
      difference.set_pointer("/a");
      difference.set_live("1");
      difference.set_writer(writer);
    } else if (!writer.empty()) {
      object.decision.add_unmet("/a");
    }
    contests.Note({.objects = {object}}, "us", /*second=*/false);
    stored_ = contests.ToJson();
    return corrects;
  }

  // How many of `rounds` changes were corrected.
  int Fight(const std::string& writer, int rounds, absl::Duration interval = absl::Minutes(10)) {
    int corrections = 0;
    for (int i = 0; i < rounds; ++i) {
      now_ += interval;
      if (Pass(writer)) {
        ++corrections;
        Pass("");
      }
    }
    return corrections;
  }

  Json stored_;
  int64_t generation_ = 1;
  absl::Time now_ = absl::UnixEpoch();
};

TEST_F(ContestsTest, AFieldIsGivenUpAtTheFourthChangeAndStaysSo) {
  EXPECT_EQ(Fight("flux", 3), 3);
  EXPECT_THAT(Load().Describe(), IsEmpty());
  EXPECT_EQ(Fight("flux", 100), 0);
  EXPECT_THAT(Load().Describe(), ElementsAre("flux keeps changing a (/a) of ConfigMap/c"));
}

TEST_F(ContestsTest, RareChangesAndOurOwnAreNoFight) {
  EXPECT_EQ(Fight("kubectl-edit", 10, absl::Minutes(61)), 10);
  EXPECT_EQ(Fight("us", 10), 10);
}

TEST_F(ContestsTest, ANewSpecOrTheWantedValueEndsIt) {
  Fight("flux", 4);
  ++generation_;
  EXPECT_EQ(Fight("flux", 4), 3);
  Pass("");
  EXPECT_THAT(Load().Describe(), IsEmpty());
  EXPECT_EQ(Fight("flux", 4), 3);
}

TEST_F(ContestsTest, TimePassingChangesNothingThatIsStored) {
  Fight("flux", 2);
  const Json before = stored_;
  now_ += absl::Hours(5);
  Pass("");
  EXPECT_EQ(stored_, before);
}

}  // namespace
}  // namespace lockstep::gateway::manifestset
