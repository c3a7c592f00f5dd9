// A broken spec stops changes, and neither repair, revocation nor deletion.
#include "absl/strings/ascii.h"
#include "lib/base/marks.h"
#include "tests/e2e/amqp_fixture/amqp_fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::HasSubstr;

constexpr const char* kCrd = "CustomResourceDefinition";

void RemoveRules(Json& schema) {
  if (schema.is_object()) schema.erase("x-kubernetes-validations");
  if (!schema.is_structured()) return;
  for (Json& part : schema) RemoveRules(part);
}

class BrokenSpecTest : public AmqpTest {
 protected:
  // Stores a change that the schema refuses, as a schema with fewer rules once allowed.
  void PatchPastTheRules(const std::string& kind, const std::string& name, const char* patch) {
    const std::string crd = absl::AsciiStrToLower(kind) + "s.lockstep.dev";
    const Json strict = Get(kCrd, crd)["spec"];
    Json lenient = strict;
    RemoveRules(lenient);
    PatchObject(kCrd, crd, {{"spec", lenient}});
    Eventually("the change is stored", [&] { return !Patch(kind, name, patch).is_null(); });
    PatchObject(kCrd, crd, {{"spec", strict}});
    const Json another = {{"apiVersion", marks::kApiVersion},
                          {"kind", kind},
                          {"metadata", {{"name", "another"}}},
                          {"spec", Get(kind, name)["spec"]}};
    Eventually("the rules apply again", [&] {
      return Request("POST", Path(kind) + "?dryRun=All", DumpJson(another)).status == 422;
    });
  }

  void ExpectRepairAndThenRevocation(const Issued& app) {
    rabbit().Delete("users/app");
    Delete("Secret", "copy");
    // Any annotation of ours brings the next check forward.
    Annotate("AMQPServer", "rabbit", "lockstep.dev/touched", "now");
    Eventually("the user and its copy are back",
               [&] { return CanLogIn(app) && SecretData("copy") == SecretData(app.secret); });

    Patch("AMQPUser", "app", "spec: {revoked: true}");
    AwaitReason("AMQPUser", "app", "Revoked");
    AwaitUsers({});
    Delete("AMQPUser", "app");
    AwaitGone("AMQPUser", "app");
    Delete("AMQPServer", "rabbit");
    AwaitGone("AMQPServer", "rabbit");
  }

  Issued IssueApp() {
    AddRabbit();
    ApplyUser("app", "{user: app, copyToSecret: copy}");
    return AwaitIssued("app");
  }
};

TEST_F(BrokenSpecTest, OfAUser) {
  const Issued app = IssueApp();
  PatchPastTheRules("AMQPUser", "app",
                    "spec: {rotation: {every: 0s}, tags: [protected], vhosts: [{name: .}]}");
  AwaitReason("AMQPUser", "app", "InvalidRotation");
  ExpectRepairAndThenRevocation(app);
}

TEST_F(BrokenSpecTest, OfAServersIntervalAndHosts) {
  const Issued app = IssueApp();
  PatchPastTheRules("AMQPServer", "rabbit", "spec: {checkInterval: 0s, amqp: {hosts: ['mq:0']}}");
  EXPECT_THAT(AwaitReason("AMQPServer", "rabbit", "InvalidSpec"), HasSubstr("checkInterval"));
  Rotate("app", "one");
  EXPECT_THAT(AwaitReason("AMQPUser", "app", "InvalidSpec"), HasSubstr("AMQPServer"));
  ExpectRepairAndThenRevocation(app);
}

TEST_F(BrokenSpecTest, OfAServerWhoseAuthorityForClientsIsMissing) {
  const Issued app = IssueApp();
  Patch("AMQPServer", "rabbit",
        "spec: {amqp: {tls: {enabled: true, caSecretKeyRef: {name: missing, key: ca.crt}}}}");
  AwaitReason("AMQPServer", "rabbit", "SecretNotFound");
  ExpectRepairAndThenRevocation(app);
}

}  // namespace
}  // namespace lockstep::e2e
