// What users and their scripts read: statuses, Events and the CLI's output, compared with the files
// beside this one. After a change that is meant, run it with LOCKSTEP_UPDATE_GOLDEN=1, and review
// the difference in git.
#include <cstdlib>
#include <regex>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "tests/e2e/harness/fixture.h"
#include "tests/support/manifests.h"

namespace lockstep::e2e {
namespace {

class GoldenTest : public E2eTest {
 protected:
  void TearDown() override {
    const std::string name = ::testing::UnitTest::GetInstance()->current_test_info()->name();
    const std::string path = "tests/e2e/golden/" + name + ".txt";
    if (std::getenv("LOCKSTEP_UPDATE_GOLDEN") != nullptr) WriteFile(path, transcript_);
    EXPECT_EQ(transcript_, ReadText(path));
    E2eTest::TearDown();
  }

  // Adds `text` to the transcript, without what differs from run to run.
  void Note(std::string_view title, std::string text) {
    absl::StrReplaceAll({{ns(), "NAMESPACE"}}, &text);
    for (const auto& [name, mask] : masks_) absl::StrReplaceAll({{name, mask}}, &text);
    text = std::regex_replace(text, std::regex(R"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)"),
                              "YYYY-MM-DDThh:mm:ssZ");
    text = std::regex_replace(text, std::regex(R"(127\.0\.0\.1:\d+)"), "ADDRESS");
    absl::StrAppend(&transcript_, "=== ", title, "\n", text, "\n");
  }

  // Replaces the random end of a generated name, and keeps its length, on which tables depend.
  void Mask(const std::string& name) {
    const size_t end = name.rfind('-') + 1;
    masks_[name] = name.substr(0, end) + std::string(name.size() - end, 'x');
  }

  void NoteStatus(const std::string& kind, const std::string& name) {
    for (const std::string& secret : Names("Secret")) {
      if (std::regex_search(secret, std::regex("-[a-z0-9]{10}$"))) Mask(secret);
    }
    Note(kind + " " + name, Get(kind, name)["status"].dump(2) + "\n");
  }

  // How many Events lead up to a state depends on timing, so only one of each reason is noted.
  void NoteEvent(const std::string& kind, const std::string& reason) {
    Json found;
    Eventually("an Event " + reason, [&] {
      for (const Json& event : List("Event")) {
        if (event["involvedObject"]["kind"] == kind && event["reason"] == reason) found = event;
      }
      return !found.is_null();
    });
    Note("Event on " + kind, absl::StrCat(StringAt(found, "type"), " ", reason, ": ",
                                          StringAt(found, "message"), "\n"));
  }

  void NoteCli(const Args& args, const std::string& input = "") {
    const Output output = Lockstep(args, input);
    Note("lockstep " + absl::StrJoin(args, " "),
         absl::StrCat(output.out, output.err, "exit code ", output.exit_code, "\n"));
  }

 private:
  std::string transcript_;
  // A name comes before any other that it starts with.
  std::map<std::string, std::string, std::greater<>> masks_;
};

TEST_F(GoldenTest, User) {
  Apply(
      "{apiVersion: lockstep.dev/v1, kind: AMQPUser, metadata: {name: api}, "
      "spec: {serverRef: {name: rabbit}, user: api}}");
  AwaitReason("AMQPUser", "api", "ServerNotFound");
  NoteStatus("AMQPUser", "api");
  AddServer("rabbit", {{"ownerId", "golden"}});
  const std::string first = StringAt(AwaitReady("AMQPUser", "api"), "status", "secretName");
  AwaitReady("AMQPServer", "rabbit");
  NoteStatus("AMQPServer", "rabbit");

  // Without a node, its pod never starts or connects.
  Apply(
      "{apiVersion: v1, kind: Pod, metadata: {name: client}, spec: {containers: [{name: c, image: "
      "i, "
      "envFrom: [{secretRef: {name: " +
      first + "}}]}]}}");
  Annotate("AMQPUser", "api", "lockstep.dev/rotate", "once");
  Eventually("the pod holds the old user", [&] {
    return absl::StrContains(DumpJson(At(Get("AMQPUser", "api"), "status", "retiring")),
                             "Pod/client");
  });
  Mask(StringAt(Get("AMQPUser", "api"), "status", "username"));
  NoteStatus("AMQPUser", "api");
  NoteEvent("AMQPUser", "Published");
  Delete("Pod", "client");
  NoteEvent("AMQPUser", "Retired");

  NoteCli({"revoke", "api"});
  AwaitReason("AMQPUser", "api", "Revoked");
  NoteStatus("AMQPUser", "api");
  NoteCli({"rotate", "api"});
}

TEST_F(GoldenTest, Fleet) {
  AddNodes(3, kCompute);
  AddServer();
  Apply(ReadText("examples/compute.yaml"));
  Eventually("each node has its pod", [&] { return ReadyPods().size() == 3; });
  AwaitReady("ConfiguredDaemonSet", "nova-compute");
  NoteStatus("ConfiguredDaemonSet", "nova-compute");
  NoteCli({"status"});
  NoteCli({"status", "nova-compute"});
  NoteCli({"explain", "nova-compute", "--node", "node-1"});

  Patch("ConfiguredDaemonSet", "nova-compute",
        "spec: {template: {spec: {nodeSelector: {role: typo}}}}");
  const Json set =
      AwaitCondition("ConfiguredDaemonSet", "nova-compute", "Ready", "", "ApprovalRequired");
  Mask(StringAt(set, "status", "approval", "token"));
  NoteStatus("ConfiguredDaemonSet", "nova-compute");
  NoteEvent("ConfiguredDaemonSet", "ApprovalRequired");
  NoteCli({"status", "nova-compute", "-o", "json"});
  NoteCli({"explain", "nova-compute", "--node", "node-1", "-o", "json"});
  NoteCli({"approve", "nova-compute", "wrong"});
  NoteCli({"revoke", "nova-compute", "--node", "node-2", "--undo"});
}

TEST_F(GoldenTest, Manifests) {
  const Json fixed = Annotated(ConfigMap("1", /*immutable=*/true), "naming", "fixed");
  const Json changed = With(fixed, "data: {a: '2'}");
  NoteCli({"apply", "-f", "-"}, DumpJson(Named(fixed, "cli")));
  NoteCli({"diff", "-f", "-"}, DumpJson(Named(changed, "cli")));
  NoteCli({"apply", "-f", "-", "--allow-replace", "-o", "json"}, DumpJson(Named(changed, "cli")));

  DeclareDeployer(*this);
  Json set = Yaml(
      "{apiVersion: lockstep.dev/v1, kind: ManifestSet, metadata: {name: set}, "
      "spec: {serviceAccountName: deployer}}");
  set["spec"]["resources"] = {ImmutableSecret("1"), fixed};
  ApplyObject(set);
  AwaitReady("ManifestSet", "set");
  NoteStatus("ManifestSet", "set");
  NoteEvent("ManifestSet", "Changed");
  set["spec"]["resources"][1] = changed;
  ApplyObject(set);
  AwaitReason("ManifestSet", "set", "ReplacementNeeded");
  NoteStatus("ManifestSet", "set");
}

}  // namespace
}  // namespace lockstep::e2e
