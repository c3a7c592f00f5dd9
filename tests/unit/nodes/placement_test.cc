#include <gmock/gmock.h>

#include "lib/manifest/selector.h"
#include "lib/preview/node.h"
#include "services/nodes/inventory.h"
#include "services/nodes/place.h"
#include "services/nodes/templates.h"
#include "tests/support/manual_clock.h"
#include "tests/support/status.h"
#include "tests/support/yaml.h"

namespace lockstep::nodes {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Key;
using ::testing::UnorderedElementsAre;

NodePtr MakeNode(std::string_view taints = "[]") {
  Json node = Yaml("metadata: {name: n1, uid: u1, labels: {rack: a, cores: '16'}}");
  node["spec"]["taints"] = Yaml(taints);
  return std::make_shared<const v1::Node>(preview::TrimNode(node));
}

v1::PlaceNodesResponse Place(std::string_view spec, const NodePtr& node = MakeNode()) {
  Json whole =
      Yaml("template: {spec: {containers: [{name: c, image: i, env: [{name: A, value: a}]}]}}");
  whole.merge_patch(Yaml(spec));
  v1::PlaceNodesRequest request;
  request.set_spec(DumpJson(whole));
  request.add_nodes("n1");
  request.set_explain(true);
  v1::ValueSource& source = *request.add_sources();
  source.set_name("db");
  source.set_secret(true);
  (*source.mutable_data())["password"] = "s3cret";
  return PlaceNodes(request, {node}).value();
}

Json Parsed(const std::string& text) { return ParseJson(text).value(); }

TEST(Selector, ReadsKubectlsSpelling) {
  const std::pair<const char*, bool> cases[] = {
      {"", true},          {"rack=a", true},         {" rack == a , cores>8", true},
      {"rack!=a", false},  {"rack in (b, a)", true}, {"rack notin (a)", false},
      {"gpu!=x", true},    {"gpu notin (x)", true},  {"gpu", false},
      {"!gpu,rack", true}, {"cores<16", false},      {"rack>1", false},
      {"rack=", false}};
  for (const auto& [text, matches] : cases) {
    ASSERT_OK_AND_ASSIGN(const manifest::Selector selector, manifest::ParseSelector(text));
    EXPECT_EQ(FirstUnmet(selector, MakeNode()->labels()) == nullptr, matches) << text;
  }
  for (const char* bad : {"a,", ",a", "a b", "a in b", "a in (b", "a=b=c", "!", "a>b", "a;b"}) {
    EXPECT_FALSE(manifest::ParseSelector(bad).ok()) << bad;
  }
}

TEST(Placement, StartingAndKeepingAreSeparateQuestions) {
  const std::tuple<const char*, bool, bool> cases[] = {
      {"[{key: k, effect: PreferNoSchedule}]", true, true},
      {"[{key: k, effect: NoSchedule}]", false, true},
      {"[{key: k, effect: NoExecute}]", false, false},
      {"[{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]", true, true},
      {"[{key: node.kubernetes.io/unreachable, effect: NoExecute}]", true, true},
      {"[{key: node.kubernetes.io/unreachable, effect: NoSchedule}]", false, true}};
  for (const auto& [taints, start, keep] : cases) {
    const v1::Fit fit = Place("{}", MakeNode(taints)).placements(0).fit();
    EXPECT_EQ(fit.may_start(), start) << taints;
    EXPECT_EQ(fit.may_keep(), keep) << taints;
  }
}

TEST(Placement, ANodeThatIsNotReadyNeedsATolerationEvenBeforeItIsTainted) {
  const auto node = std::make_shared<const v1::Node>(preview::TrimNode(
      Yaml("{metadata: {name: n1}, status: {conditions: [{type: Ready, status: 'False'}]}}")));
  const auto may_start = [&](std::string_view spec) {
    return Place(spec, node).placements(0).fit().may_start();
  };
  EXPECT_FALSE(may_start("{}"));
  EXPECT_TRUE(may_start(
      "template: {spec: {tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists}]}}"));
}

TEST(Placement, TraitsAreTheOverridesThatMatchAndWhatConfigsMention) {
  const v1::PlaceNodesResponse placed = Place(R"(
overrides: [{nodeNames: [other], values: {a: 1}}, {selector: {matchLabels: {rack: a}}, values: {a: 2}}]
configs: [{name: c, files: {f: "rack = b\ncores = {{ node.labels.cores }}"}}]
)");
  EXPECT_THAT(placed.placements(0).fit().traits(),
              UnorderedElementsAre(Key("overrides[1]"), Key("node.labels.cores")));
}

TEST(Placement, PinningReplacesTheRequiredTermsAndKeepsTheRest) {
  const Json affinity = Parsed(Place(R"(
template: {spec: {affinity: {nodeAffinity: {
  preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1}],
  requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
    {matchExpressions: [{key: rack, operator: Exists}]}]}}}}})")
                                   .placements(0)
                                   .pod())["spec"]["affinity"]["nodeAffinity"];
  EXPECT_EQ(affinity, Yaml(R"(
preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1}]
requiredDuringSchedulingIgnoredDuringExecution:
  nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n1]}]}])"));
}

TEST(Placement, AnInvalidSpecStartsNothingAndRemovesNothing) {
  const std::pair<const char*, const char*> cases[] = {
      {"template: {spec: {nodeSelector: [a]}}", "nodeSelector"},
      {"template: {metadata: {labels: a}}", "metadata.labels"},
      {"template: {spec: {containers: [{env: a}]}}", "spec.containers"},
      {"template: {spec: {affinity: {nodeAffinity: "
       "{requiredDuringSchedulingIgnoredDuringExecution: "
       "{nodeSelectorTerms: [{matchExpresions: []}]}}}}}",
       "matchExpresions"},
      {"amqpUser: {user: compute-node}", "the same on every node"},
      {"amqpUser: {user: '{{ values.name }}'}", "the same on every node"},
      {"amqpUser: {rotation: {every: 0s}}", "rotation.every"},
      {"overrides: [{selector: {matchLabels: {}}}]", "overrides[0]"}};
  for (const auto& [spec, named] : cases) {
    const v1::PlaceNodesResponse placed = Place(spec);
    EXPECT_THAT(placed.error().message(), HasSubstr(named));
    EXPECT_FALSE(placed.placements(0).fit().may_start());
    EXPECT_TRUE(placed.placements(0).fit().may_keep());
  }
}

TEST(Layers, MergeInOrderAndSayWhichSetEachValue) {
  const v1::PlaceNodesResponse placed = Place(R"(
amqpUser: {serverRef: {name: r}, user: "{{ node.name }}", rotation: {every: 1h}}
values: {a: {x: 1, z: 1}, list: [1, 2]}
overrides:
- {selector: {matchLabels: {rack: a}}, values: {a: {x: 2}, list: [3]}}
- {nodeNames: [other], values: {a: {x: 3}}}
- nodeNames: [n1]
  containers: [{name: c, env: [{name: A, value: b}, {name: B}], resources: {limits: {cpu: 1}}}])");
  const v1::Placement& placement = placed.placements(0);
  EXPECT_EQ(Parsed(placement.values()),
            Yaml("{a: {x: 2, z: 1}, list: [3], db: {password: s3cret}}"));
  EXPECT_EQ(Parsed(placement.public_values()), Yaml("{a: {x: 2, z: 1}, list: [3]}"));
  EXPECT_EQ(Parsed(placed.user_values()), Yaml("{a: {x: 1, z: 1}, list: [1, 2]}"));
  EXPECT_EQ(Parsed(placed.user_spec()), Yaml("{serverRef: {name: r}, user: '{{ node.name }}'}"));
  EXPECT_EQ(Parsed(placement.pod())["spec"]["containers"][0],
            Yaml("{name: c, image: i, env: [{name: A, value: b}, {name: B}], resources: {limits: "
                 "{cpu: 1}}}"));
  std::vector<std::string> origins;
  for (const v1::ValueOrigin& origin : placement.origins()) {
    origins.push_back(origin.path() + " " + origin.layer());
  }
  EXPECT_THAT(origins, ElementsAre("a.x overrides[0]", "a.z values", "db.password valuesFrom[0]",
                                   "list overrides[0]"));
}

TEST(DrainJob, HasTheNodesNameADeadlineAndNoTtl) {
  EXPECT_THAT(
      DrainJob(Yaml(R"(spec: {ttlSecondsAfterFinished: 0, template: {spec: {containers: [
                                 {env: [{name: A}, {name: NODE_NAME, value: forged}]}]}}})"),
               "n1", absl::Minutes(1)),
      IsOkAndHolds(Yaml(R"(spec: {activeDeadlineSeconds: 60, template: {spec: {restartPolicy: Never,
                  containers: [{env: [{name: NODE_NAME, value: n1}, {name: A}]}]}}})")));
  EXPECT_FALSE(DrainJob(Yaml("spec: 1"), "n1", absl::Minutes(1)).ok());
}

class InventoryTest : public ::testing::Test {
 protected:
  static v1::Revision Revision(int epoch, int counter) {
    v1::Revision revision;
    revision.set_epoch(epoch);
    revision.set_counter(counter);
    return revision;
  }
  absl::Status Send(Inventory::Stream& stream, int epoch, int counter,
                    const std::vector<std::string>& names, bool complete = true) {
    v1::FeedRequest message;
    *message.mutable_revision() = Revision(epoch, counter);
    message.set_complete(complete);
    for (const std::string& name : names) message.add_updated()->set_name(name);
    return inventory.Apply(stream, message);
  }
  absl::StatusOr<std::vector<std::string>> AllPages() {
    std::vector<std::string> names;
    v1::ListNodesRequest request;
    request.set_page_size(2);
    do {
      ASSIGN_OR_RETURN(const v1::ListNodesResponse page, inventory.List(request));
      for (const v1::Node& node : page.nodes()) names.push_back(node.name());
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
    return names;
  }

  ManualClock clock;
  Inventory inventory{clock};
  Inventory::Stream first, second;
};

TEST_F(InventoryTest, APageOfLargeNodesEndsEarlyAndTheNextGoesOn) {
  v1::FeedRequest message;
  *message.mutable_revision() = Revision(1, 0);
  message.set_complete(true);
  for (const char* name : {"a", "b", "c"}) {
    v1::Node& node = *message.add_updated();
    node.set_name(name);
    (*node.mutable_annotations())["notes"] = std::string(size_t{1} << 20, 'x');
  }
  ASSERT_OK(inventory.Apply(first, message));

  v1::ListNodesRequest request;
  ASSERT_OK_AND_ASSIGN(const v1::ListNodesResponse page, inventory.List(request));
  EXPECT_EQ(page.nodes_size(), 2);
  request.set_page_token(page.next_page_token());
  ASSERT_OK_AND_ASSIGN(const v1::ListNodesResponse rest, inventory.List(request));
  ASSERT_EQ(rest.nodes_size(), 1);
  EXPECT_EQ(rest.nodes(0).name(), "c");
}

TEST_F(InventoryTest, IsUnavailableUntilASnapshotIsCompleteAndOnceItIsStale) {
  EXPECT_THAT(AllPages(), HasReason(kInventoryNotSynced));
  ASSERT_OK(Send(first, 1, 0, {"c", "a"}, /*complete=*/false));
  EXPECT_THAT(AllPages(), HasReason(kInventoryNotSynced));
  ASSERT_OK(Send(first, 1, 0, {"b", "d"}));
  clock.Advance(Inventory::kFreshFor);
  EXPECT_THAT(AllPages(), IsOkAndHolds(ElementsAre("a", "b", "c", "d")));
  clock.Advance(absl::Seconds(1));
  EXPECT_THAT(AllPages(), HasReason(kInventoryNotSynced));
}

TEST_F(InventoryTest, RefusesARevisionThatItDoesNotHave) {
  ASSERT_OK(Send(first, 2, 5, {}));
  EXPECT_THAT(inventory.Find({}, Revision(2, 5), {}), IsOkAndHolds(IsEmpty()));
  for (const v1::Revision& other : {Revision(2, 6), Revision(1, 1), Revision(3, 0)}) {
    EXPECT_THAT(inventory.Find({}, other, {}), HasReason(kInventoryNotSynced));
  }
}

TEST_F(InventoryTest, ADeposedLeaderCannotOverwriteItsSuccessor) {
  ASSERT_OK(Send(first, 1, 0, {"old"}));
  ASSERT_OK(Send(second, 2, 0, {"new"}));
  EXPECT_THAT(Send(first, 1, 1, {"old"}), HasReason("Superseded"));
  Inventory::Stream again;
  EXPECT_THAT(Send(again, 1, 1, {"old"}), HasReason("Superseded"));
  EXPECT_THAT(AllPages(), IsOkAndHolds(ElementsAre("new")));
}

}  // namespace
}  // namespace lockstep::nodes
