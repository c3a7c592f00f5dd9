// No reference may dangle or go stale because of a generated name.
#include "lib/manifest/references.h"

#include <thread>

#include "absl/strings/match.h"
#include "absl/synchronization/notification.h"
#include "tests/e2e/apply_fixture/fixture.h"
#include "tests/support/admission.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class ReferencesTest : public CliTest {
 protected:
  std::string Mounted() const { return manifest::References(Get("DaemonSet", "web")).at(0).name; }

  // Unlike a Deployment, it keeps no revision that would hold an old version.
  const Json cron_ = [] {
    Json cron = Yaml(
        "{apiVersion: batch/v1, kind: CronJob, metadata: {name: c}, spec: {schedule: '@yearly'}}");
    cron["spec"]["jobTemplate"]["spec"]["template"] = MountingSecret(Job("j"))["spec"]["template"];
    return cron;
  }();
  const Json web_ = MountingSecret(Workload("DaemonSet"));
};

TEST_F(ReferencesTest, ARoleFollowsTheVersionUnlessItsRuleIsAmbiguous) {
  Json role = Yaml(R"({apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: r},
      rules: [{apiGroups: [""], resources: [secrets], resourceNames: [config, other], verbs: [get]}]})");
  const std::string name = Put({ImmutableSecret("1"), role}).name();
  EXPECT_THAT(AsStrings(Get("Role", "r")["rules"][0]["resourceNames"]), ElementsAre(name, "other"));

  role["rules"][0]["resources"].push_back("configmaps");
  const Applied blocked = Put({ImmutableSecret("2"), role, web_});
  EXPECT_OUTCOMES(blocked, "blocked blocked blocked");
  EXPECT_THAT(blocked.message(), AllOf(HasSubstr("rules[0].resourceNames[0] of Role/r"),
                                       HasSubstr("lockstep.dev/naming: fixed")));
  EXPECT_OUTCOMES(Put({Annotated(ImmutableSecret("2"), "naming", "fixed"), role, web_}),
                  "created updated created");
}

TEST_F(ReferencesTest, NewContentIsBlockedWhileAWorkloadOutsideTheInputWouldMissIt) {
  Put({ImmutableSecret("1"), web_});
  Put({ImmutableSecret("2"), web_});
  for (const char* content : {"3", "1"}) {
    const Applied blocked = Put({ImmutableSecret(content)});
    EXPECT_OUTCOMES(blocked, "blocked");
    EXPECT_THAT(blocked.message(), AllOf(HasSubstr("DaemonSet/web"), HasSubstr("together")));
  }
  EXPECT_OUTCOMES(Put({ImmutableSecret("2")}), "unchanged");
  EXPECT_THAT(List("Secret"), SizeIs(2));
}

TEST_F(ReferencesTest, SoIsAFirstVersionThatAWorkloadAwaitsUnderThePlainName) {
  Create(cron_);
  EXPECT_THAT(Put({ImmutableSecret("1")}).message(), HasSubstr("CronJob/c (on config)"));
  EXPECT_THAT(List("Secret"), IsEmpty());
}

TEST_F(ReferencesTest, AWorkloadAppliedWithoutItsSecretIsNotPointedAtNothing) {
  const std::string name = Put({ImmutableSecret("1"), web_}).name();
  const Applied blocked = Put({web_});
  EXPECT_OUTCOMES(blocked, "blocked");
  EXPECT_THAT(blocked.message(), HasSubstr(name));
  EXPECT_EQ(Mounted(), name);
}

TEST_F(ReferencesTest, AWorkloadThatLeavesItsSetHoldsNoContentBack) {
  Put({ImmutableSecret("1"), web_}, {"--set", "shop"});
  EXPECT_OUTCOMES(Put({ImmutableSecret("2")}, {"--set", "shop"}), "created pruned");
}

// The run for "2" has found the version of "1" unused, and its deletion is on the way. The
// parameter is the request of a revert to "1" before which that deletion lands. Empty: after them
// all.
class RevertTest : public ReferencesTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(RevertTest, EndsWithItsVersionThere) {
  const Args keep_none = {"--keep-versions", "0", "--version-grace", "0s"};
  const std::string first = Put({ImmutableSecret("1"), cron_}).name();
  absl::Notification deleting;
  absl::Notification released;
  HttpProxy slow = HttpProxy::ToApiServer(kubeconfig());
  slow.Intercept([&](const ProxiedRequest& request) {
    if (request.method != "DELETE" || deleting.HasBeenNotified()) return Fault();
    deleting.Notify();
    released.WaitForNotificationWithTimeout(Patience());
    return Fault();
  });
  Args command = {"lockstep", "apply", "-f",           "-",
                  "-n",       ns(),    "--kubeconfig", slow.WriteKubeconfig()};
  command.insert(command.end(), keep_none.begin(), keep_none.end());
  Child collecting(command, {.input = AsText({ImmutableSecret("2"), cron_})});
  ASSERT_TRUE(deleting.WaitForNotificationWithTimeout(Patience()));

  const auto let_it_land = [&] {
    if (released.HasBeenNotified()) return;
    released.Notify();
    EXPECT_EQ(collecting.Wait().exit_code, 0);
  };
  proxy().Intercept([&](const ProxiedRequest& request) {
    if (!GetParam().empty() && request.method == "PATCH" &&
        absl::StrContains(request.path, GetParam())) {
      let_it_land();
    }
    return Fault();
  });
  EXPECT_EQ(Put({ImmutableSecret("1"), cron_}, ViaProxy()).output.exit_code, 0);
  proxy().Intercept(nullptr);
  let_it_land();
  EXPECT_EQ(manifest::References(Get("CronJob", "c")).at(0).name, first);
  EXPECT_EQ(SecretData(first).at("a"), "1");
}

INSTANTIATE_TEST_SUITE_P(Collection, RevertTest, ::testing::Values("/cronjobs/", ""));

// Admission edits each new Secret that has the key "a".
class AdmissionTest : public CliTest {
 protected:
  void EditSecrets(std::string_view path, std::string_view value) {
    AddPolicy(*this, "Mutating", "secrets", "CREATE",
              absl::StrFormat(R"(
reinvocationPolicy: Never
matchConditions: [{name: ours, expression: "has(object.data) && 'a' in object.data"}]
mutations:
- patchType: JSONPatch
  jsonPatch: {expression: '[JSONPatch{op: "add", path: "%s", value: %s}]'})",
                              path, value));
    Eventually("the policy is in force", [&] {
      const http::Response answer =
          Request("POST", Path("Secret") + "?dryRun=All", DumpJson(ImmutableSecret("1")));
      return Json::parse(answer.body)["data"] != Yaml("a: MQ==");
    });
  }

  // Each way of applying writes once for each content, and takes a new label in place.
  void ExpectOneWriteForEachContent() {
    const std::vector<Args> ways = {{}, {"--set", "shop"}, {"--fixed-names", "--allow-replace"}};
    for (size_t i = 0; i < ways.size(); ++i) {
      const Json secret = Named(ImmutableSecret("1"), absl::StrCat("way", i));
      const Json changed = With(secret, "stringData: {b: x}");
      EXPECT_OUTCOMES(Put({secret}, ways[i]), "created");
      const Mark unchanged;
      EXPECT_OUTCOMES(Put({secret}, ways[i]), "unchanged");
      EXPECT_OUTCOMES(Run("diff", {secret}, ways[i]), "unchanged");
      for (const Write& write : unchanged.WritesByAgent("lockstep-cli")) {
        // The log may put the creation after the mark.
        EXPECT_EQ(write.code, 201) << write;
      }
      EXPECT_OUTCOMES(Put({With(secret, "metadata: {labels: {a: b}}")}, ways[i]), "updated");
      EXPECT_EQ(Put({changed}, ways[i]).report["changed"], true);
      EXPECT_OUTCOMES(Put({changed}, ways[i]), "unchanged");
    }
    EXPECT_THAT(List("Secret", "lockstep.dev/versioned"), SizeIs(4));
  }
};

TEST_F(AdmissionTest, AnAddedKeyMakesNoFurtherVersion) {
  EditSecrets("/data/ca.pem", "\"eA==\"");
  ExpectOneWriteForEachContent();
}

TEST_F(AdmissionTest, NorDoesAnEditedValue) {
  EditSecrets("/data/a", "\"ZWRpdGVk\"");
  ExpectOneWriteForEachContent();
}

}  // namespace
}  // namespace lockstep::e2e
