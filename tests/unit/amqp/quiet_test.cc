#include "services/amqp/quiet.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "tests/unit/amqp/proto_text.h"

namespace lockstep::amqp {
namespace {

TEST(AwaitQuiet, NeedsPromptEmptyAnswersThroughoutThePeriod) {
  const absl::Time start = absl::FromUnixSeconds(100);
  const auto remembered = Parse<v1::Progress>(R"(idle_since {key: "user/a" value {seconds: 100}})");
  const auto judge = [](const v1::Progress& progress, absl::Time now, std::string_view seen) {
    auto retirement = Parse<v1::Retirement>(absl::StrCat(
        R"(id: "user/a" step: STEP_REMOVE_UNLESS_HELD removal {mode: MODE_DELETE_IF_IDLE} )",
        seen));
    AwaitQuiet(progress, now, retirement);
    return std::pair(retirement.step() != v1::Retirement::STEP_WAIT, retirement.has_idle_since());
  };
  const absl::Time end = start + kQuietPeriod;
  EXPECT_EQ(judge({}, end, ""), std::pair(false, true));
  EXPECT_EQ(judge(remembered, end - absl::Milliseconds(1), ""), std::pair(false, true));
  EXPECT_EQ(judge(remembered, end, ""), std::pair(true, true));
  EXPECT_EQ(judge(remembered, end, "connections {}"), std::pair(false, false));
  EXPECT_EQ(judge(remembered, end, "connections_error {code: 4}"), std::pair(false, false));
}

TEST(NoteClients, AConnectedUserIsRestoredAndOneWhoseBrokerWasAwayAwaitsItsClients) {
  const auto connected = Parse<v1::Progress>("retiring {username: 'a' only_connected: true}");
  const auto judge = [](const v1::Progress& progress, std::string_view plan,
                        std::string_view seen) {
    auto retirement = Parse<v1::Retirement>(absl::StrCat("username: 'a' restore {} ", seen));
    NoteClients(progress, Parse<v1::Plan>(plan), retirement);
    return std::pair(retirement.restore_at_once(), retirement.awaits_clients());
  };
  EXPECT_EQ(judge(connected, "ensure {}", "connections {}"), std::pair(true, false));
  EXPECT_EQ(judge(connected, "ensure {}", ""), std::pair(false, true));
  EXPECT_EQ(judge(connected, "", "connections_error {code: 4}"), std::pair(false, true));
  EXPECT_EQ(judge(connected, "", ""), std::pair(false, false));
  EXPECT_EQ(judge({}, "ensure {}", ""), std::pair(false, false));
}

// A series of plans for one retiring user, with what a gateway carries between them.
class QuietTest : public ::testing::Test {
 protected:
  bool MayGo(absl::Duration at, std::string_view seen) {
    auto retirement = Parse<v1::Retirement>(
        absl::StrCat(R"(id: "user/a" username: "a" step: STEP_REMOVE_UNLESS_HELD )",
                     "removal {mode: MODE_DELETE_IF_IDLE} ", seen));
    AwaitQuiet(progress_, absl::UnixEpoch() + at, retirement, unreachable_at_);
    progress_.clear_idle_since();
    progress_.clear_sampling();
    if (retirement.has_idle_since()) {
      (*progress_.mutable_idle_since())[retirement.id()] = retirement.idle_since();
    }
    if (retirement.has_sampling()) {
      (*progress_.mutable_sampling())[retirement.id()] = retirement.sampling();
    }
    return retirement.step() != v1::Retirement::STEP_WAIT;
  }

  // A connection that the statistics lack, when they were last sampled at this uptime.
  static std::string Unconfirmed(std::string_view name, int uptime) {
    return absl::StrCat("connections {name: '", name,
                        "' unconfirmed: true sampled_uptime_ms: ", uptime, "} ");
  }

  v1::Progress progress_;
  absl::Time unreachable_at_ = absl::InfinitePast();
};

TEST_F(QuietTest, GivesUpOnlyOnTheSameUnconfirmedConnectionsAfterALongerPeriod) {
  EXPECT_FALSE(MayGo(0 * kStalePeriod, ""));
  EXPECT_FALSE(MayGo(1 * kStalePeriod, Unconfirmed("1", 1)));
  EXPECT_FALSE(MayGo(2 * kStalePeriod, Unconfirmed("2", 2))) << "a client that keeps reconnecting";
  EXPECT_FALSE(MayGo(3 * kStalePeriod, Unconfirmed("2", 3) + R"(connections {name: "3"})"));
  for (const int uptime : {4, 5, 6})
    EXPECT_FALSE(MayGo(4 * kStalePeriod, Unconfirmed("2", uptime)));
  EXPECT_FALSE(MayGo(5 * kStalePeriod - absl::Seconds(1), Unconfirmed("2", 7)));
  EXPECT_TRUE(MayGo(5 * kStalePeriod, Unconfirmed("2", 7)));
}

TEST_F(QuietTest, NoTimeIsLongEnoughWithoutThreeNewSamplesFromEveryNode) {
  absl::Duration at;
  const auto an_hour_later = [&](int first_uptime, int second_uptime) {
    at += absl::Hours(1);
    return MayGo(at, Unconfirmed("1", first_uptime) + Unconfirmed("2", second_uptime));
  };
  for (const int uptime : {1, 2, 3, 4, 5}) EXPECT_FALSE(an_hour_later(uptime, 10));
  EXPECT_FALSE(an_hour_later(6, 20));
  EXPECT_FALSE(an_hour_later(7, 30));
  EXPECT_FALSE(an_hour_later(8, 1)) << "a restart starts the count again";
  EXPECT_FALSE(an_hour_later(9, 2));
  EXPECT_FALSE(an_hour_later(10, 3));
  EXPECT_TRUE(an_hour_later(11, 4));
}

TEST_F(QuietTest, AfterAnOutageOnlyAUserThatWasConnectedWaitsForItsClients) {
  unreachable_at_ = absl::UnixEpoch();
  EXPECT_FALSE(MayGo(absl::ZeroDuration(), ""));
  EXPECT_TRUE(MayGo(kQuietPeriod, ""));
  progress_ = Parse(R"(retiring {username: "a" only_connected: true})", progress_);
  EXPECT_FALSE(MayGo(kReconnectPeriod - absl::Seconds(1), ""));
  EXPECT_TRUE(MayGo(kReconnectPeriod, ""));
}

}  // namespace
}  // namespace lockstep::amqp
