// A set whose record cannot be used makes no change, and still does all that needs no turn.

#include "absl/strings/match.h"
#include "tests/e2e/daemonset_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

constexpr const char* kRecord = "agent-lockstep-state";

class Record : public DaemonSetTest {
 protected:
  // For a set of three nodes. It leaves node-0 revoked, and a new value waiting.
  void ExpectOnlyChangesToStop(std::string_view reason) {
    AwaitSetReason(reason);
    const StringMap before = PodUids();
    Change("{revokedNodes: [node-0], values: {workers: 8}}");
    Eventually("it is revoked", [&] { return !broker().Users().contains("u-node-0"); });
    AwaitNothingOn("node-0");
    LosePod("node-1");
    AwaitConfig({"node-1", "node-2"}, "workers = 4");
    AwaitSetReason(reason);
    EXPECT_THAT(Restarted(before), UnorderedElementsAre("node-0", "node-1"));
  }
};

TEST_F(Record, ThatIsDamagedStopsOnlyChangesAndIsLeftAsItIs) {
  Start(3);
  PatchObject("Secret", kRecord, {{"data", {{"naming-key", nullptr}}}});
  const Json damaged = Get("Secret", kRecord);
  ExpectOnlyChangesToStop("StateDamaged");
  ExpectQuiet();
  EXPECT_EQ(Get("Secret", kRecord), damaged);

  Json set = Get(kSetKind, kSet);
  set["metadata"] = {{"name", kSet}};
  set["spec"]["values"]["workers"] = 16;
  const Output planned = Lockstep({"plan", "-f", "-"}, DumpJson(set));
  EXPECT_THAT(planned.out, HasSubstr("is damaged"));
  EXPECT_EQ(planned.exit_code, 2);

  Delete("Secret", kRecord);
  AwaitConfig({"node-1", "node-2"}, "workers = 8");
}

TEST_F(Record, ThatIsSomeoneElsesStopsOnlyChangesAndNotDeletion) {
  Start(3);
  PatchObject("Secret", kRecord,
              {{"metadata", {{"annotations", nullptr}, {"ownerReferences", nullptr}}}});
  const Json foreign = Get("Secret", kRecord);
  ExpectOnlyChangesToStop("Conflict");

  Delete(kSetKind, kSet);
  AwaitGone(kSetKind, kSet);
  EXPECT_THAT(broker().Users(), IsEmpty());
  EXPECT_EQ(Get("Secret", kRecord), foreign);
}

TEST_F(Record, ThatAQuotaKeepsFromReturningStopsOnlyChanges) {
  Start(3);
  Apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {secrets: 0}}}");
  Eventually("the quota applies", [&] {
    const Output created = Kubectl({"create", "secret", "generic", "s", "--dry-run=server"});
    return absl::StrContains(created.err, "exceeded quota");
  });
  Delete("Secret", kRecord);
  ExpectOnlyChangesToStop("QuotaExceeded");

  Delete("ResourceQuota", "q");
  AwaitConfig({"node-1", "node-2"}, "workers = 8");
}

// As in the deletion of a namespace, which takes the record at once.
TEST_F(Record, IsNotNeededToReportADeletionOfMoreNodesThanOneBatch) {
  // A spec of this size makes each node a batch of its own.
  Start(2, DumpJson({{"values", {{"unread", std::string(600'000, 'x')}}}}));
  for (const auto& [node, pod] : PodsByNode(kChildren)) {
    Annotate("Pod", NameOf(pod), kPodStuck, "true");
  }
  sandbox().Stop("gateway");
  Delete(kSetKind, kSet);
  Delete("Secret", kRecord);
  sandbox().Start("gateway");

  AwaitSetReason("Deleting");
  ExpectQuiet();
}

}  // namespace
}  // namespace lockstep::e2e
