#include "services/amqp/holders.h"

#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "tests/unit/amqp/proto_text.h"

namespace lockstep::amqp {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

std::vector<std::string> HoldersOf(std::string_view hold) {
  const auto request = Parse<v1::FindHoldersRequest>(absl::StrCat("holds {", hold, "}"));
  const v1::FindHoldersResponse response = FindHolders(request).value();
  return {response.results(0).holders().begin(), response.results(0).holders().end()};
}

constexpr std::string_view kEveryWay = R"(
    secret_names: "old"
    copies {secret_name: "copy" username: "u"}
    configs {reference {kind: "ConfigMap" name: "conf"} username: "u"}
    configs {reference {kind: "ConfigMap" name: "next"} username: "u-2"}
    consumers {name: "by-secret" references {kind: "Secret" name: "old"}}
    consumers {name: "by-annotation" username: "u"}
    consumers {name: "by-copy" references {kind: "Secret" name: "copy"}}
    consumers {name: "by-config" references {kind: "ConfigMap" name: "conf"}}
    consumers {name: "moved" username: "u-2" references {kind: "ConfigMap" name: "next"}}
    consumers {name: "namesake" references {kind: "ConfigMap" name: "old"}})";

TEST(Holders, AUserIsHeldThroughItsSecretItsCopyItsConfigOrAnAnnotation) {
  EXPECT_THAT(HoldersOf(absl::StrCat("username: 'u'", kEveryWay)),
              ElementsAre("by-annotation", "by-config", "by-copy", "by-secret"));
}

TEST(Holders, ACredentialWhoseUserStaysIsHeldOnlyThroughItsSecret) {
  EXPECT_THAT(HoldersOf(kEveryWay), ElementsAre("by-secret"));
}

TEST(Holders, AUserWithANamesakeIsHeldOnlyByWhatDatesFromItsOwnPeriod) {
  EXPECT_THAT(HoldersOf(R"(
      username: "u" secret_names: "old"
      namesake_period {start_time {seconds: 10} end_time {seconds: 20}}
      copies {secret_name: "copy" username: "u" source: "new"}
      copies {secret_name: "earlier-copy" username: "u" source: "old"}
      configs {reference {kind: "Secret" name: "v1"} username: "u" create_time {seconds: 19}}
      configs {reference {kind: "Secret" name: "v2"} username: "u" create_time {seconds: 20}}
      consumers {name: "by-secret" references {kind: "Secret" name: "old"}}
      consumers {name: "by-v1" references {kind: "Secret" name: "v1"}}
      consumers {name: "by-v2" username: "u" references {kind: "Secret" name: "v2"}}
      consumers {name: "by-earlier-copy" references {kind: "Secret" name: "earlier-copy"}}
      consumers {name: "read-copy" references {kind: "Secret" name: "copy"} create_time {seconds: 19}}
      consumers {name: "restarted" references {kind: "Secret" name: "copy"} create_time {seconds: 20}}
      consumers {name: "too-early" username: "u" create_time {seconds: 9}}
      consumers {name: "within" username: "u" create_time {seconds: 10}})"),
              ElementsAre("by-earlier-copy", "by-secret", "by-v1", "read-copy", "within"));
}

TEST(Holders, ADroppedVhostIsHeldThroughItsSecretsOrByPodsFromBeforeTheirSuccessor) {
  EXPECT_THAT(HoldersOf(R"(
      username: "u" secret_names: "old" outdate_time {seconds: 20}
      consumers {name: "by-secret" references {kind: "Secret" name: "old"}}
      consumers {name: "earlier" username: "u" create_time {seconds: 19}}
      consumers {name: "later" username: "u" create_time {seconds: 20}}
      consumers {name: "template" username: "u"})"),
              ElementsAre("by-secret", "earlier"));
}

TEST(Holders, APodFromBeforeARotationHoldsThroughConfigThatWasRenderedAgainInPlace) {
  EXPECT_THAT(HoldersOf(R"(
      username: "u" replace_time {seconds: 21}
      configs {reference {kind: "Secret" name: "conf"} username: "u-2" changes_in_place: true}
      configs {reference {kind: "Secret" name: "conf-v2"} username: "u-2"}
      consumers {name: "earlier" create_time {seconds: 19} references {kind: "Secret" name: "conf"}}
      consumers {name: "later" create_time {seconds: 20} references {kind: "Secret" name: "conf"}}
      consumers {name: "v2" create_time {seconds: 19} references {kind: "Secret" name: "conf-v2"}}
      consumers {name: "template" references {kind: "Secret" name: "conf"}})"),
              ElementsAre("earlier"));
}

TEST(Holders, ASavedPodHoldsAUserThatGoesButIsNotNamedBesideAnother) {
  const std::string saved =
      "username: 'u' consumers {name: 'saved' username: 'u' saved_pod: true} ";
  EXPECT_THAT(HoldersOf(saved), ElementsAre("saved"));
  EXPECT_THAT(HoldersOf(saved + "consumers {name: 'pod' username: 'u'}"), ElementsAre("pod"));
  EXPECT_THAT(HoldersOf(saved + "outdate_time {seconds: 20}"), IsEmpty());
}

TEST(Holders, BesideANamesakeASavedPodHoldsThroughItsConfig) {
  EXPECT_THAT(HoldersOf(R"(
      username: "u" namesake_period {start_time {seconds: 10}}
      consumers {name: "saved" username: "u" saved_pod: true}
      configs {reference {kind: "Secret" name: "early"} username: "u" kept_for_saved_pod: true}
      configs {reference {kind: "Secret" name: "unused"} username: "u" create_time {seconds: 10}}
      configs {reference {kind: "Secret" name: "own"} username: "u" create_time {seconds: 10}
               kept_for_saved_pod: true})"),
              ElementsAre("Secret/own"));
}

std::vector<std::string> HoldersThroughACopy(std::string_view changed, std::string_view replaced) {
  const std::string_view copy = R"(references {kind: "Secret" name: "copy"})";
  return HoldersOf(absl::StrCat("username: 'u' ", replaced,
                                " copies {secret_name: 'copy' username: 'u-3' ", changed, "}",
                                " consumers {name: 'at-10' create_time {seconds: 10} ", copy, "}",
                                " consumers {name: 'at-20' create_time {seconds: 20} ", copy, "}",
                                " consumers {name: 'template' ", copy, "}"));
}

TEST(Holders, APodThatStartedBeforeItsCopyChangedHoldsTheOldUser) {
  EXPECT_THAT(HoldersThroughACopy("change_time {seconds: 10}", ""), IsEmpty());
  EXPECT_THAT(HoldersThroughACopy("change_time {seconds: 11}", ""), ElementsAre("at-10"));
  EXPECT_THAT(HoldersThroughACopy("", ""), ElementsAre("at-10", "at-20"));
}

TEST(Holders, APodThatStartedAfterTheUserWasReplacedHoldsOnlyALaterOne) {
  EXPECT_THAT(HoldersThroughACopy("change_time {seconds: 30}", "replace_time {seconds: 15}"),
              ElementsAre("at-10"));
}

}  // namespace
}  // namespace lockstep::amqp
