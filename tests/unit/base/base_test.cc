#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "lib/base/crypto.h"
#include "lib/base/file.h"
#include "lib/base/json_reader.h"
#include "lib/base/log.h"
#include "lib/base/parallel.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/base/time.h"
#include "tests/support/status.h"

namespace lockstep {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;

TEST(Status, ContextKeepsCodeAndReason) {
  const absl::Status status = WithContext(WithReason(absl::NotFoundError("gone"), "Gone"), "pod");
  EXPECT_THAT(status, StatusIs(absl::StatusCode::kNotFound, "pod: gone"));
  EXPECT_EQ(ReasonOf(status), "Gone");
  EXPECT_EQ(ReasonOf(absl::NotFoundError(""), "Other"), "Other");
}

TEST(Json, ParseErrorDoesNotQuoteTheInput) {
  EXPECT_THAT(ParseJson(R"({"password": "hunter2)"),
              StatusIs(absl::StatusCode::kInvalidArgument, Not(HasSubstr("hunter2"))));
}

TEST(Json, DepthIsBoundedButBracketsInStringsDoNotCount) {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_OK(ParseJson(nested(kMaxJsonDepth)));
  EXPECT_FALSE(ParseJson(nested(kMaxJsonDepth + 1)).ok());
  EXPECT_OK(ParseJson(R"(["\")" + std::string(1000, '[') + "\"]"));
}

TEST(Json, ParsesAsTheLibraryDoes) {
  for (const char* text :
       {"null", "-1", "1.5", "18446744073709551615", R"("\u00e9\ud83d\ude00\u0000")",
        "[[], {}, [[1]]]", R"({"a": {"b": [true, {"": null}]}, "a2": 1, "a2": 2})"}) {
    EXPECT_THAT(ParseJson(text), IsOkAndHolds(Json::parse(text)));
  }
  for (const char* text : {"", "1 2", "1e999", "[1,]", "\"\xff\""}) {
    EXPECT_FALSE(ParseJson(text).ok()) << text;
  }
}

// Generated names hash the text that a value is written as.
TEST(Json, NumbersKeepTheirTypeAndEveryDigit) {
  for (const char* text :
       {"0", "-7", "7", "1e2", "-0.0", "9223372036854775808", "-9223372036854775809",
        "18446744073709551616", "0.1234567890123456789", "2.2250738585072011e-308", "1e-400"}) {
    ASSERT_OK_AND_ASSIGN(const Json ours, ParseJson(text));
    const Json reference = Json::parse(text);
    EXPECT_EQ(DumpJson(ours), DumpJson(reference));
    EXPECT_EQ(ours.type(), reference.type()) << text;
  }
}

TEST(Json, LongEscapedTextIsWholeAndDroppedTextLeavesNothingBehind) {
  std::string text;
  for (int i = 0; i < 2000; ++i) text += "a\n\"é";
  const Json kept = {{"m", {{"y" + text, text}}}};
  Json whole = kept;
  whole["m"]["x"] = {{text, text}};
  constexpr std::array<std::string_view, 1> kDropped = {"m.x"};
  EXPECT_THAT(ParseJson(DumpJson(whole)), IsOkAndHolds(whole));
  EXPECT_THAT(ParseJson(DumpJson(whole), {.dropped = kDropped}), IsOkAndHolds(kept));
}

TEST(Json, AByteOrderMarkIsSkipped) {
  EXPECT_THAT(ParseJson("\xEF\xBB\xBF[1]"), IsOkAndHolds(Json::array({1})));
}

TEST(Json, AnErrorGivesTheFirstWrongByte) {
  const auto at = [](int byte) {
    return StatusIs(absl::StatusCode::kInvalidArgument,
                    absl::StrCat("invalid JSON at byte ", byte));
  };
  EXPECT_THAT(ParseJson("[1, 2,]"), at(7));
  EXPECT_THAT(ParseJson("{} x"), at(4));
  EXPECT_THAT(ParseJson(std::string_view("{}\0{}", 5)), at(3));
}

TEST(Json, AFilterDropsOnlyItsPathsAndHandsOverItems) {
  constexpr std::array<std::string_view, 1> kDropped = {"m.x"};
  const std::string item = R"({"m": {"x": [{"y": 1}], "z": 2}, "o": {"x": 3, "m": {"x": 4}}})";
  const Json kept = Json::parse(R"({"m": {"z": 2}, "o": {"x": 3, "m": {"x": 4}}})");
  EXPECT_THAT(ParseJson(item, {.dropped = kDropped}), IsOkAndHolds(kept));

  std::vector<Json> visited;
  const std::string list = R"({"items": [)" + item + R"(, {"m": {"x": 5}}], "m": {"x": [6]}})";
  EXPECT_THAT(ParseJson(list, {.subject = "items",
                               .dropped = kDropped,
                               .visit = [&](Json each) { visited.push_back(std::move(each)); }}),
              IsOkAndHolds(Json::parse(R"({"items": [], "m": {"x": [6]}})")));
  EXPECT_EQ(Json(visited), Json::array({kept, Json::parse(R"({"m": {}})")}));
}

TEST(Json, ACutValueKeepsItsSiblingsAndIsStillTooDeep) {
  const std::string deep = std::string(10'000, '[') + "1" + std::string(10'000, ']');
  ASSERT_OK_AND_ASSIGN(const Json cut,
                       ParseJson(R"({"a": )" + deep + R"(, "b": 2})", {.cuts_deep_values = true}));
  EXPECT_EQ(IntAt(cut, "b"), 2);
  EXPECT_FALSE(ParseJson(DumpJson(cut["a"][0][0][0][0][0][0][0][0])).ok());
  EXPECT_THAT(ParseJson(std::string(1'000'000, '['), {.cuts_deep_values = true}),
              StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr("nests deeper")));
}

TEST(Json, LookupsTreatWrongTypesAsAbsent) {
  const Json value = *ParseJson(R"({"a": {"n": 3, "s": "x", "b": true}})");
  EXPECT_EQ(IntAt(value, "a", "n"), 3);
  EXPECT_EQ(IntAt(value, "a", "s"), std::nullopt);
  EXPECT_EQ(StringAt(value, "a", "n"), "");
  EXPECT_EQ(BoolAt(value, "a", "b"), true);
  EXPECT_TRUE(At(value, "a", "s", "deeper").is_null());
}

TEST(Crypto, MatchesPublishedVectors) {
  EXPECT_EQ(absl::BytesToHexString(Sha256("abc")),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(absl::BytesToHexString(HmacSha256("Jefe", "what do ya want for nothing?")),
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
}

TEST(Crypto, ShortHashNeverChanges) { EXPECT_EQ(ShortHash("abc"), "trpzf1fa11"); }

TEST(Text, UrlEncodeLeavesNoDelimiter) {
  EXPECT_EQ(UrlEncode("a/b c+%é~"), "a%2Fb%20c%2B%25%C3%A9~");
}

TEST(Text, Base64MayBeWrappedButMustBePadded) {
  EXPECT_EQ(DecodeBase64("aGVs\r\nbG8=\n"), "hello");
  EXPECT_EQ(DecodeBase64(""), "");
  EXPECT_EQ(DecodeBase64("aGVsbG8"), std::nullopt);
}

TEST(Text, AbbreviateCutsBetweenCharacters) {
  EXPECT_EQ(Abbreviate("ééééé", 8), "éé...");
  EXPECT_EQ(Abbreviate("short", 5), "short");
}

TEST(Text, SuffixedNameStaysValidWhenCutAtADot) {
  EXPECT_EQ(SuffixedName("node.example", "abc", 9), "node-abc");
  EXPECT_EQ(SuffixedName("node", "abc", 63), "node-abc");
}

TEST(Time, DurationsAreCheckedAndDefaulted) {
  EXPECT_THAT(ParseDuration("1h30m", absl::Seconds(1)), IsOkAndHolds(absl::Minutes(90)));
  EXPECT_THAT(ParseDuration("", absl::Seconds(1)), IsOkAndHolds(absl::Seconds(1)));
  for (const char* bad : {"-1s", "30d", "inf", "5"}) {
    EXPECT_FALSE(ParseDuration(bad, absl::Seconds(1)).ok()) << bad;
  }
}

TEST(Time, SleepEndsOnStop) {
  std::jthread sleeper(
      [](std::stop_token stop) { EXPECT_FALSE(SleepFor(absl::InfiniteDuration(), stop)); });
}

TEST(File, ErrorsNameThePath) {
  EXPECT_THAT(ReadFile("no/such/file"), StatusIs(absl::StatusCode::kNotFound, HasSubstr("such")));
  EXPECT_THAT(ReadFile("/dev/zero", 100), StatusIs(absl::StatusCode::kOutOfRange));
}

TEST(ParallelFor, RunsEachIndexOnceUnderTheCallersRequestId) {
  const log::ScopedRequestId scope("r1");
  std::vector<std::string> seen(100);
  ParallelFor(seen.size(), 8, [&](size_t i) { seen[i] += log::RequestId(); });
  EXPECT_THAT(seen, Each("r1"));
}

}  // namespace
}  // namespace lockstep
