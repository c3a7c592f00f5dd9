#include <gmock/gmock.h>

#include "lib/rpc/convert.h"
#include "services/naming/naming.h"

namespace lockstep::naming {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

// Passes over one object whose field /a is at stake, each with the tally that the last one stored.
class ContestsTest : public ::testing::Test {
 protected:
  v1::TallyContestsRequest Request() const {
    v1::TallyContestsRequest request;
    request.set_tally(stored_);
    request.set_generation(generation_);
    *request.mutable_now() = rpc::ToProto(now_);
    request.set_field_manager("us");
    request.set_second_pass(second_pass_);
    return request;
  }

  v1::TallyContestsResponse Read() const { return TallyContests(Request()).value(); }

  // `writer` has changed the field, or nobody has if that is empty. Returns whether it was
  // corrected.
  bool Pass(const std::string& writer) {
    v1::TallyContestsRequest request = Request();
    v1::TallyContestsRequest::Applied& object = *request.add_objects();
    object.set_object("ConfigMap/c");
    const bool corrects = !writer.empty() && Read().yielded().empty();
    if (corrects) {
      v1::Difference& difference = *object.add_corrected();
      difference.set_path("a");
      difference.set_pointer("/a");
      difference.set_live("1");
      difference.set_writer(writer);
    } else if (!writer.empty()) {
      object.add_unmet("/a");
    }
    stored_ = TallyContests(request).value().tally();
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

  std::string stored_;
  bool second_pass_ = false;
  int64_t generation_ = 1;
  absl::Time now_ = absl::UnixEpoch();
};

TEST_F(ContestsTest, AFieldIsGivenUpAtTheFourthChangeAndStaysSo) {
  EXPECT_EQ(Fight("flux", 3), 3);
  EXPECT_THAT(Read().contested(), IsEmpty());
  EXPECT_EQ(Fight("flux", 100), 0);
  EXPECT_THAT(Read().contested(), ElementsAre("flux keeps changing a (/a) of ConfigMap/c"));
}

TEST_F(ContestsTest, RareChangesAndOurOwnAreNoFight) {
  EXPECT_EQ(Fight("kubectl-edit", 10, absl::Minutes(61)), 10);
  EXPECT_EQ(Fight("us", 10), 10);
}

TEST_F(ContestsTest, OurOwnValueThatChangesAtOnceIsAdmissionsDoing) {
  second_pass_ = true;
  EXPECT_EQ(Fight("us", 10), 3);
  EXPECT_THAT(Read().contested(), ElementsAre("admission keeps changing a (/a) of ConfigMap/c"));
}

TEST_F(ContestsTest, ANewSpecOrTheWantedValueEndsIt) {
  Fight("flux", 4);
  ++generation_;
  EXPECT_EQ(Fight("flux", 4), 3);
  Pass("");
  EXPECT_THAT(Read().contested(), IsEmpty());
  EXPECT_EQ(Fight("flux", 4), 3);
}

TEST_F(ContestsTest, TimePassingChangesNothingThatIsStored) {
  Fight("flux", 2);
  const std::string before = stored_;
  now_ += absl::Hours(5);
  Pass("");
  EXPECT_EQ(stored_, before);
}

}  // namespace
}  // namespace lockstep::naming
