// Admission may edit the Secrets that the gateway writes. A proxy edits them in its place.
#include "absl/strings/match.h"
#include "lib/base/marks.h"
#include "tests/e2e/amqp_fixture/amqp_fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Key;
using ::testing::SizeIs;
using ::testing::UnorderedElementsAre;

// Restarts the gateway behind the proxy.
class Admission {
 public:
  Admission() { Sandbox::Get().Restart("gateway", {"--kubeconfig=" + api_.WriteKubeconfig()}); }

  // Edits the bodies of the requests for Secrets that have one of these methods.
  void Edit(const std::set<std::string>& methods, const std::function<void(Json&)>& edit) {
    api_.Intercept([=](const ProxiedRequest& request) {
      const bool edits =
          methods.contains(request.method) && absl::StrContains(request.path, "/secrets");
      return Fault{.edit_request = edits ? edit : nullptr};
    });
  }

  void StopEditing() { api_.Intercept(nullptr); }

  // How many Secrets the gateway has created, or only tried out.
  size_t Creations(bool dry_run) const {
    return std::ranges::count_if(api_.Writes(), [&](const ProxiedRequest& request) {
      return request.method == "POST" && absl::StrContains(request.path, "/secrets") &&
             absl::StrContains(request.path, "dryRun") == dry_run;
    });
  }

 private:
  HttpProxy api_ = HttpProxy::ForGateway();
};

using AdmissionTest = AmqpTest;

TEST_F(AdmissionTest, AddedKeysAreAcceptedInACredentialAndItsCopy) {
  Admission admission;
  AddRabbit();
  admission.Edit({"POST", "PATCH"}, [](Json& secret) {
    secret["data"]["ca.crt"] = "eA==";
    const bool is_credential = secret.contains("immutable");
    secret["data"][is_credential ? "for-credential" : "for-copy"] = "eA==";
  });
  ApplyUser("app", "{user: app, copyToSecret: copy}");
  const Issued app = AwaitIssued("app");
  ExpectQuiet(absl::Seconds(2));
  EXPECT_EQ(admission.Creations(/*dry_run=*/false), 2);
  EXPECT_THAT(Credentials(), UnorderedElementsAre(app.secret, "copy"));
  EXPECT_THAT(SecretData("copy"), Contains(Key("for-copy")));
}

TEST_F(AdmissionTest, AChangedKeyOrAnnotationStopsTheUserAfterOneSecretUntilItEnds) {
  Admission admission;
  AddRabbit();
  admission.Edit({"POST"}, [](Json& secret) { secret["data"]["host"] = "eA=="; });
  ApplyUser("app", "user: app");
  EXPECT_THAT(AwaitReason("AMQPUser", "app", "SecretEdited"), HasSubstr("key host"));
  admission.Edit({"POST"},
                 [](Json& secret) { secret["metadata"]["annotations"].erase(marks::kOwner); });
  Eventually("the other edit is named", [&] {
    return absl::StrContains(AwaitReason("AMQPUser", "app", "SecretEdited"),
                             "the annotation lockstep.dev/owner of");
  });
  Eventually("it has tried again", [&] { return admission.Creations(/*dry_run=*/true) >= 3; });
  EXPECT_EQ(admission.Creations(/*dry_run=*/false), 1);
  EXPECT_THAT(Names("Secret"), SizeIs(1)) << "only the administrator's";
  EXPECT_THAT(rabbit().Users(), IsEmpty());

  admission.StopEditing();
  EXPECT_TRUE(CanLogIn(AwaitIssued("app")));
}

TEST_F(AdmissionTest, AWorkingCopyIsNotReplacedByOneThatWouldBeSpoilt) {
  Admission admission;
  AddRabbit();
  ApplyUser("app", "{user: app, copyToSecret: copy}");
  const Issued first = AwaitIssued("app");
  admission.Edit({"PATCH"}, [](Json& patch) { patch["data"]["uri"] = "eA=="; });
  Rotate("app", "one");
  EXPECT_THAT(AwaitReason("AMQPUser", "app", "SecretEdited"), HasSubstr("key uri"));
  EXPECT_EQ(SecretData("copy"), SecretData(first.secret));
  EXPECT_TRUE(CanLogIn(first));

  admission.StopEditing();
  const Issued second = AwaitIssued("app", first.secret);
  EXPECT_EQ(SecretData("copy"), SecretData(second.secret));
}

}  // namespace
}  // namespace lockstep::e2e
