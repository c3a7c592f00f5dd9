// A checker that cannot fail proves nothing, so each rule is broken here on purpose.

#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/marks.h"
#include "tests/e2e/faults_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using ::testing::UnorderedElementsAre;

auto Breaks(const char* rule, const std::string& detail) {
  return ::testing::AllOf(::testing::Field(&Violation::rule, rule),
                          ::testing::Field(&Violation::detail, ::testing::HasSubstr(detail)));
}

class CheckerTest : public FaultTest {
 protected:
  void SetUp() override {
    FaultTest::SetUp();
    AddNodes(2, kCompute);
    DeclareServer(*this, {broker()}, broker().management_url, "1s");
    DeclareAgent(*this);
    Eventually("both pods run", [&] { return ReadyPods().size() == 2; });
    AwaitSettled();
    pods_ = PodsByNode();
  }

  // A node's AMQPUser has its pod's name.
  Json UserStatus(const std::string& node) {
    return Get("AMQPUser", NameOf(pods_[node]))["status"];
  }

  std::map<std::string, Json> pods_;
};

TEST_F(CheckerTest, NoticesEachRuleThatIsBrokenForAMoment) {
  sandbox().Stop("gateway");

  const std::string password = SecretData(StringAt(UserStatus("node-0"), "secretName"))["password"];
  std::ofstream(StringAt(sandbox().Process("gateway"), "log"), std::ios::app) << password << "\n";
  for (const std::string& message : {password, std::string("nothing")}) {
    PatchObject(
        "ConfiguredDaemonSet", "agent",
        {{"status", {{"problems", {{{"node", "a"}, {"reason", "Test"}, {"message", message}}}}}}},
        "status");
  }
  Create({{"apiVersion", "v1"},
          {"kind", "Event"},
          {"metadata", {{"name", "indiscreet"}}},
          {"involvedObject", {{"namespace", ns()}}},
          {"message", password}});

  Label("Secret", kForeign, "touched", "yes");
  broker().Delete(absl::StrCat("permissions/%2F/", kForeign));

  Json twin = {{"apiVersion", "v1"}, {"kind", "Pod"}, {"spec", pods_["node-0"]["spec"]}};
  twin["metadata"] = {{"name", "twin"},
                      {"labels", {{marks::kSet, "agent"}}},
                      {"annotations", {{marks::kNode, "node-0"}}}};
  Create(twin);
  AwaitReady("Pod", "twin");
  Delete("Pod", "twin");
  AwaitGone("Pod", "twin");

  const std::string config = pods_["node-0"]["spec"]["volumes"][0]["secret"]["secretName"];
  Delete("Secret", config);
  Delete("Pod", NameOf(pods_["node-0"]));

  const std::string username = UserStatus("node-1")["username"];
  Annotate("Pod", NameOf(pods_["node-1"]), kPodReconnects, "true");
  Annotate("Pod", NameOf(pods_["node-1"]), kPodStuck, "true");
  Delete("Pod", NameOf(pods_["node-1"]));
  broker().Delete("users/" + username);
  Eventually("a login is refused", [&] { return !start().Logins("refused").empty(); });

  EXPECT_THAT(TakeViolations(), IsSupersetOf({
                                    Breaks(kSecretShown, "the log of gateway"),
                                    Breaks(kSecretShown, "a ConfiguredDaemonSet"),
                                    Breaks(kSecretShown, "a Event"),
                                    Breaks(kForeignTouched, "the Secret"),
                                    Breaks(kForeignTouched, "the user"),
                                    Breaks(kTwoPods, "node-0"),
                                    Breaks(kMissingConfig, config),
                                    Breaks(kOverBudget, "node-0 and node-1"),
                                    Breaks(kRefusedLogin, username),
                                }));
}

// Metrics name servers, so a password that is also a server's name shows in one.
TEST_F(CheckerTest, NoticesASecretInAMetric) {
  const std::string password = SecretData(StringAt(UserStatus("node-0"), "secretName"))["password"];
  AddServer(password);
  Eventually("a metric has it",
             [&] { return absl::StrContains(sandbox().Metrics("gateway"), password); });
  EXPECT_THAT(TakeViolations(), ::testing::Contains(Breaks(kSecretShown, "a metric of gateway")));
}

TEST_F(CheckerTest, NoticesWhatIsLeftOverOrNeverRests) {
  ExpectRest();
  const std::string username = UserStatus("node-0")["username"];
  const Json rights = {{"configure", ""}, {"write", ""}, {"read", ""}};
  Violations writes;
  // Each repair is a write to the broker, and an Event.
  Eventually("both writes are noticed", [&] {
    broker().Put("permissions/%2F/" + username, rights);
    writes = WritesDuring(absl::Seconds(2));
    return ::testing::Matches(IsSupersetOf(
        {Breaks(kWriteAtRest, "to a broker"), Breaks(kWriteAtRest, "events")}))(writes);
  });
  AwaitSettled();

  sandbox().Stop("gateway");
  broker().Put("users/left-behind", {{"password", "x"}, {"tags", ""}});
  broker().Put("users/" + username, {{"password", "another"}, {"tags", ""}});
  Apply(R"({apiVersion: v1, kind: Secret,
            metadata: {name: stray, annotations: {lockstep.dev/owner: AMQPUser/gone}}})");
  Patch("ConfiguredDaemonSet", "agent", "spec: {values: {workers: 1}}");
  EXPECT_THAT(
      Unsettled(Survey(ns()), {broker()}),
      UnorderedElementsAre(Breaks(kLeakedUser, "left-behind"), Breaks(kLeakedSecret, "stray"),
                           Breaks(kNotConverged, "the credential"),
                           Breaks(kNotConverged, "ConfiguredDaemonSet agent")));
  EXPECT_THAT(TakeViolations(), IsEmpty());
}

}  // namespace
}  // namespace lockstep::e2e
