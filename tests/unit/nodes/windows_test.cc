#include "services/nodes/windows.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "lib/base/time.h"
#include "tests/support/yaml.h"

namespace lockstep::nodes {
namespace {

using ::testing::HasSubstr;

absl::StatusOr<Windows> Parse(std::string_view yaml) {
  return Windows::Of(api::Parse<api::List<api::configured_daemon_set::Window>>(Yaml(yaml)));
}

// "open", or when the next opens.
std::string At(std::string_view yaml, std::string_view time) {
  const absl::Time now = ParseTimestamp(time).value();
  const absl::Time next = Parse(yaml)->NextOpenTime(now);
  return next == now ? "open" : FormatTimestamp(next);
}

TEST(Windows, WithoutAnyItIsAlwaysOpen) { EXPECT_EQ(At("[]", "2026-01-01T00:00:00Z"), "open"); }

TEST(Windows, OneThatCrossesMidnightBelongsToTheDayOnWhichItOpens) {
  // 6 January 2026 is a Tuesday.
  const char* nights = "[{days: [Tue, Thu], from: '22:00', to: '04:00'}]";
  EXPECT_EQ(At(nights, "2026-01-06T03:00:00Z"), "2026-01-06T22:00:00Z");
  EXPECT_EQ(At(nights, "2026-01-06T22:00:00Z"), "open");
  EXPECT_EQ(At(nights, "2026-01-07T03:59:59Z"), "open");
  EXPECT_EQ(At(nights, "2026-01-07T04:00:00Z"), "2026-01-08T22:00:00Z");
  EXPECT_EQ(At(nights, "2026-01-09T04:00:00Z"), "2026-01-13T22:00:00Z");
}

TEST(Windows, ItFollowsTheClocksWhenTheyChange) {
  // Berlin's go from 02:00 to 03:00 on 29 March 2026, and from 03:00 to 02:00 on 25 October.
  const char* night = "[{days: [Sat], from: '22:00', to: '04:00', timeZone: Europe/Berlin}]";
  EXPECT_EQ(At(night, "2026-03-28T12:00:00Z"), "2026-03-28T21:00:00Z");
  EXPECT_EQ(At(night, "2026-03-29T01:59:00Z"), "open");
  EXPECT_EQ(At(night, "2026-03-29T02:00:00Z"), "2026-04-04T20:00:00Z");
  EXPECT_EQ(At(night, "2026-10-25T02:59:00Z"), "open");
  EXPECT_EQ(At(night, "2026-10-25T03:00:00Z"), "2026-10-31T21:00:00Z");

  const char* skipped = "[{days: [Sun], from: '02:10', to: '02:50', timeZone: Europe/Berlin}]";
  EXPECT_EQ(At(skipped, "2026-03-23T00:00:00Z"), "2026-04-05T00:10:00Z");
}

TEST(Windows, TheEarliestOfSeveralCounts) {
  EXPECT_EQ(At("[{from: '20:00', to: '21:00'}, {from: '9:00', to: '24:00', days: [Thu]}]",
               "2026-01-01T05:00:00Z"),
            "2026-01-01T09:00:00Z");
}

TEST(Windows, AnErrorNamesTheField) {
  EXPECT_THAT(Parse("[{from: '25:00', to: '1:00'}]").status().message(),
              HasSubstr("windows[0]: from"));
  for (const std::string zone : {"Mars/Olympus", "../../etc/passwd", "localtime"}) {
    EXPECT_THAT(Parse("[{from: '1:00', to: '2:00', timeZone: " + zone + "}]").status().message(),
                HasSubstr("timeZone"));
  }
}

}  // namespace
}  // namespace lockstep::nodes
