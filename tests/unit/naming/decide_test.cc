// What needs no API server to show. Its real answers are in tests/e2e/apply.
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "lib/rpc/convert.h"
#include "services/naming/collateral.h"
#include "services/naming/difference.h"
#include "services/naming/kinds.h"
#include "services/naming/naming.h"
#include "services/naming/ownership.h"
#include "tests/support/manifests.h"
#include "tests/support/status.h"

namespace lockstep::naming {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class PrepareTest : public ::testing::Test {
 protected:
  PrepareTest() {
    v1::Credential& api = (*request_.mutable_credentials())["api"];
    api.set_amqp_user("nova-api");
    api.mutable_data()->insert({{"username", "u1"}, {"password", "p"}, {"host", "h"}});
    *(*request_.mutable_credentials())["api2"].mutable_error() =
        rpc::ToProto(absl::UnavailableError("not issued"));
  }

  v1::PrepareResponse Run(const std::vector<Json>& manifests) {
    request_.clear_manifests();
    for (const Json& manifest : manifests) request_.add_manifests(DumpJson(manifest));
    return Prepare(request_).value();
  }
  static Json Templated(const Json& config) { return Annotated(config, "template", "true"); }
  static Json Object(const v1::PreparedManifest& prepared) {
    return Json::parse(prepared.manifest());
  }

  v1::PrepareRequest request_;
};

TEST_F(PrepareTest, ConfigAndItsPodTemplatesHoldOnlyTheUsersThatItNames) {
  const Json secret = With(ImmutableSecret("{{ amqp.api.password }}"), "data: {keytab: e3v/}");
  const auto response = Run({MountingSecret(Workload("Deployment")), Templated(secret), Job("j")});
  const Json rendered = Object(response.manifests(1));
  EXPECT_EQ(rendered["data"], Yaml("{a: cA==, keytab: e3v/}"));
  EXPECT_EQ(rendered["metadata"]["annotations"]["lockstep.dev/holds"], R"({"nova-api":"u1"})");
  EXPECT_EQ(Object(response.manifests(0))["spec"]["template"]["metadata"]["annotations"],
            Yaml(R"(lockstep.dev/holds: '{"nova-api":"u1"}')"));
  EXPECT_THAT(response.manifests(0).needs(), ElementsAre(1));
  EXPECT_GT(response.manifests(0).stage(), response.manifests(1).stage());
  EXPECT_EQ(Object(response.manifests(2)), Job("j"));
}

TEST_F(PrepareTest, OnlyAnAnnotatedManifestIsATemplate) {
  EXPECT_EQ(Object(Run({ConfigMap("{{ x }}")}).manifests(0)), ConfigMap("{{ x }}"));
}

TEST_F(PrepareTest, AConfigMapNeverSeesASecretKey) {
  EXPECT_THAT(Run({Templated(ConfigMap("{{ amqp.api.password }}"))}).manifests(0).error().message(),
              HasSubstr("make it a Secret"));
  EXPECT_EQ(Object(Run({Templated(ConfigMap("{{ amqp.api }}"))}).manifests(0))["data"]["a"],
            R"({"host":"h","username":"u1"})");
}

TEST_F(PrepareTest, OnlyATemplateThatNamesHostsOrVhostsSeesThem) {
  v1::Credential& api = (*request_.mutable_credentials())["api"];
  api.mutable_data()->insert(
      {{"uri", "amqp://u1:p@a:1/one"}, {"transport_url", "rabbit://u1:p@a:1,u1:p@b:2/one"}});
  api.add_vhosts("one");
  api.add_vhosts("t/wo");
  request_.mutable_credentials()->erase("api2");
  const auto rendered = [&](const std::string& text) {
    return StringAt(Object(Run({Templated(ConfigMap(text))}).manifests(0)), "data", "a");
  };
  for (const char* text :
       {"{{ amqp.api.hosts }}", "{{-amqp['api']['hosts']}}", "{{ amqp.api.get('hosts') }}",
        R"({{ at(at(amqp, "api"), "hosts") }})", "{{ amqp.api\n | at('hosts') }}",
        "{% set c = amqp.api %}{{ c.hosts }}", "{% for k, c in amqp %}{{ c.hosts }}{% endfor %}"}) {
    EXPECT_EQ(rendered(text), R"(["a:1","b:2"])") << text;
  }
  EXPECT_EQ(rendered("{{ amqp.api.vhosts }}"), R"({"one":{},"t/wo":{}})");
  for (const char* text : {"# amqp.hosts\n", "{{ default(values.amqp.hosts, 1) }}"}) {
    EXPECT_THAT(rendered(absl::StrCat(text, "{{ amqp.api }}")),
                ::testing::EndsWith(R"({"host":"h","username":"u1"})"));
  }
  EXPECT_THAT(
      Run({Templated(ConfigMap("{{ amqp.api.vhosts.one.uri }}"))}).manifests(0).error().message(),
      HasSubstr("make it a Secret"));
  const Json secret = Templated(ImmutableSecret("{{ amqp.api.vhosts['t/wo'].uri }}"));
  EXPECT_EQ(Object(Run({secret}).manifests(0))["data"]["a"],
            absl::Base64Escape("amqp://u1:p@a:1/t%2Fwo"));
}

TEST_F(PrepareTest, TheAnnotationChoosesJinja2) {
  const Json config = ConfigMap("{# note #}\n{{ [amqp.api.host, true] }}");
  EXPECT_EQ(Object(Run({Annotated(config, "template", "jinja2")}).manifests(0))["data"]["a"],
            "['h', True]");
  EXPECT_THAT(Run({Templated(config)}).manifests(0).error().message(),
              HasSubstr("or set lockstep.dev/template: jinja2"));
}

TEST_F(PrepareTest, ACredentialThatIsNotReadyFailsEvenATemplateWithADefault) {
  const auto response = Run({Templated(ImmutableSecret("{{ default(amqp.api2.host, 1) }}")),
                             MountingSecret(Workload("Deployment"))});
  EXPECT_EQ(response.manifests(0).error().message(), "not issued");
  EXPECT_THAT(response.manifests(1).needs(), ElementsAre(0));
}

TEST_F(PrepareTest, ASlipInOneOfOurAnnotationsIsRefusedWithTheNameThatWasMeant) {
  const auto error_for = [&](const char* section, const char* key) {
    Json object = ConfigMap("1");
    object["metadata"][section][key] = "never";
    return Run({object}).manifests(0).error().message();
  };
  for (const char* key : {"lockstep.dev/prun", "lockstep.dev/Prune", "Lockstep.dev/prune",
                          "lockstep.io/prune", "lockstep/prune", "locksetp.dev/prune"}) {
    EXPECT_THAT(error_for("annotations", key),
                AllOf(HasSubstr(key), HasSubstr("did you mean lockstep.dev/prune?")));
  }
  EXPECT_THAT(error_for("annotations", "lockstep.dev/keep"), HasSubstr("there are abandon, adopt"));
  EXPECT_THAT(error_for("labels", "lockstep.dev/prune"), HasSubstr("only as an annotation"));
  for (const char* key : {"lockstep.dev/prune", "lockstep.dev/owner", "lockstep.io/tier", "prune",
                          "sandbox.lockstep.dev/down", "example.com/prune"}) {
    EXPECT_EQ(error_for("annotations", key), "") << key;
  }
  const Json web = With(Workload("Deployment"),
                        "spec: {template: {metadata: {annotations: {lockstep.dev/hold: a}}}}");
  EXPECT_THAT(Run({web}).manifests(0).error().message(), HasSubstr("lockstep.dev/holds?"));
}

TEST_F(PrepareTest, AFieldThatNamesAVersionAndIsNotRewrittenIsAMention) {
  const Json secret = With(ImmutableSecret("1"), "metadata: {namespace: shop}");
  const auto mentions_in = [&](std::string_view fields) {
    const Json other = With(
        Yaml("{apiVersion: example.com/v1, kind: Thing, metadata: {name: t, namespace: shop}}"),
        fields);
    const v1::PrepareResponse response = Run({secret, other});
    return absl::StrJoin(response.manifests(0).mentions(), ", ");
  };
  EXPECT_EQ(mentions_in("spec: {auth: {secretRef: {name: config}}}"),
            "spec.auth.secretRef.name of Thing/t");
  for (const char* fields :
       {"spec: {tlsSecretName: config}", "spec: {refs: [{kind: Secret, name: config}]}",
        "spec: {secrets: [config]}", "spec: {args: [--tls-secret=$(NAMESPACE)/config]}",
        "spec: {env: [{name: DB_SECRET, value: config}]}",
        "metadata: {namespace: null, annotations: {example.com/ca-from-secret: shop/config}}",
        "{metadata: {namespace: other}, spec: {secretRef: {name: config, namespace: shop}}}"}) {
    EXPECT_NE(mentions_in(fields), "") << fields;
  }
  for (const char* fields :
       {"metadata: {name: config, labels: {secret: config}}", "spec: {secretKey: config}",
        "spec: {configMapRef: {name: config}}",
        "spec: {secretStoreRef: {kind: Store, name: config}}",
        "{metadata: {namespace: other}, spec: {secretName: config}}",
        "spec: {template: {spec: {volumes: [{name: config, secret: {secretName: config}}]}}}"}) {
    EXPECT_EQ(mentions_in(fields), "") << fields;
  }
}

TEST(DecideTest, AnObjectThatHasLostOurOwnerReferenceIsReleasedWhateverOthersItHas) {
  const auto action_for = [](std::string_view references) {
    Json live = Annotated(ConfigMap("1"), "owner", "ManifestSet/set");
    live["metadata"]["ownerReferences"] = Yaml(references);
    v1::DecideRequest request;
    request.set_live(DumpJson(live));
    request.mutable_policy()->set_field_manager("us");
    request.mutable_policy()->set_owner("ManifestSet/set");
    request.mutable_policy()->set_owner_reference(R"({"kind": "ManifestSet", "name": "set"})");
    return Decide(request).value().action();
  };
  EXPECT_EQ(action_for("[]"), v1::DecideResponse::ACTION_RELEASE);
  EXPECT_EQ(action_for("[{kind: Pod, name: set}]"), v1::DecideResponse::ACTION_RELEASE);
  EXPECT_EQ(action_for("[{kind: Pod, name: set}, {kind: ManifestSet, name: set}]"),
            v1::DecideResponse::ACTION_DELETE);
}

TEST(DecideTest, TheHashOfASecretDoesNotDependOnItsValues) {
  const auto hash = [](const Json& wanted) {
    v1::DecideRequest request;
    request.mutable_policy()->set_field_manager("m");
    request.set_wanted(DumpJson(wanted));
    return Json::parse(Decide(request).value().manifest())["metadata"]["annotations"].at(
        "lockstep.dev/applied");
  };
  EXPECT_EQ(hash(ImmutableSecret("1")), hash(ImmutableSecret("2")));
  EXPECT_NE(hash(ConfigMap("1")), hash(ConfigMap("2")));
}

TEST(DecideTest, AJobThatFailedBeforeItsTtlStaysFailed) {
  const Json job = With(Job("j"), "spec: {ttlSecondsAfterFinished: 5}");
  const Json failed = With(job, "status: {conditions: [{type: Failed, status: 'True'}]}");
  v1::DecideRequest request;
  request.mutable_policy()->set_field_manager("m");
  request.set_wanted(DumpJson(job));
  request.set_live(DumpJson(failed));
  request.mutable_update()->set_object(DumpJson(failed));
  request.set_memo(Decide(request).value().memo());
  request.clear_live();
  ASSERT_OK_AND_ASSIGN(const v1::DecideResponse decision, Decide(request));
  EXPECT_EQ(decision.action(), v1::DecideResponse::ACTION_KEEP);
  EXPECT_EQ(decision.progress().state(), v1::Progress::STATE_FAILED);
}

TEST(DecideTest, OnlyAJobThatWasSeenToSucceedIsReadyOnceItIsGone) {
  const Json job = With(Job("j"), "spec: {ttlSecondsAfterFinished: 5}");
  const auto state_after_seeing = [&](std::string_view status) {
    v1::DecideRequest request;
    request.mutable_policy()->set_field_manager("m");
    request.set_wanted(DumpJson(job));
    request.set_memo(Decide(request).value().memo());
    request.set_live(DumpJson(With(job, status)));
    request.mutable_update()->set_object(request.live());
    request.set_memo(Decide(request).value().memo());
    request.clear_live();
    return Decide(request).value().progress().state();
  };
  EXPECT_EQ(state_after_seeing("status: {conditions: [{type: Complete, status: 'True'}]}"),
            v1::Progress::STATE_READY);
  EXPECT_EQ(state_after_seeing("status: {active: 1}"), v1::Progress::STATE_FAILED);
}

TEST(KindsTest, AConditionOfAnEarlierGenerationSaysNothing) {
  const auto state = [](std::string_view condition) {
    Json live = Yaml("{apiVersion: example.com/v1, kind: Cert, metadata: {generation: 2}}");
    live["status"]["conditions"] = Json::array({With(Yaml("status: 'True'"), condition)});
    return ProgressOf(live).state();
  };
  EXPECT_EQ(state("{type: Ready, observedGeneration: 2}"), v1::Progress::STATE_READY);
  EXPECT_EQ(state("{type: Ready}"), v1::Progress::STATE_READY);
  EXPECT_EQ(state("{type: Ready, observedGeneration: 1}"), v1::Progress::STATE_PROGRESSING);
  EXPECT_EQ(state("{type: Stalled, observedGeneration: 1}"), v1::Progress::STATE_PROGRESSING);
  EXPECT_EQ(state("{type: Reconciling}"), v1::Progress::STATE_PROGRESSING);
}

TEST(CollateralTest, NotKnowingWhatACustomResourceOwnsBlocksItsDeletion) {
  const Json custom = Yaml("{apiVersion: example.com/v1, kind: Database}");
  v1::Dependents found;
  *found.mutable_error() = rpc::ToProto(absl::PermissionDeniedError("no list"));
  EXPECT_THAT(WeighDependents(custom, found, {}), HasReason("DependentsAtRisk"));
  EXPECT_OK(WeighDependents(custom, found, {.annotated = true}));
  EXPECT_OK(WeighDependents(Workload("Deployment"), found, {}));
  *found.mutable_error() = rpc::ToProto(absl::UnavailableError("no answer"));
  EXPECT_THAT(WeighDependents(Workload("Deployment"), found, {.annotated = true}),
              StatusIs(absl::StatusCode::kUnavailable));
}

TEST(KindsTest, OnlyBuiltInWorkloadsLoseTheirPodsFirst) {
  const Json stateful = Workload("StatefulSet");
  EXPECT_EQ(PropagationFor(stateful, stateful), "Orphan");
  EXPECT_EQ(PropagationFor(stateful, Workload("StatefulSet", "other")), "Foreground");
  EXPECT_EQ(PropagationFor(stateful, Json()), "Foreground");
  EXPECT_EQ(
      PropagationFor(With(Workload("ConfiguredDaemonSet"), "apiVersion: lockstep.dev/v1"), Json()),
      "Background");
}

TEST(KindsTest, AJobIsRestoredOnlyIfItHadNotEnded) {
  const Json running = With(Job("j"), R"({metadata: {uid: u, labels: {controller-uid: u}},
      spec: {selector: {matchLabels: {controller-uid: u}}, template: {metadata: {labels: {controller-uid: u}}}}})");
  EXPECT_EQ(Restorable(running), With(Job("j"), "metadata: {labels: {}}"));
  EXPECT_EQ(Restorable(With(running, "status: {conditions: [{type: Complete, status: 'True'}]}")),
            Json());
}

TEST(DifferenceTest, WithoutADryRunDefaultsAndQuantitiesAreStillNoDifference) {
  const Json wanted =
      Yaml(R"(spec: {list: [{name: b, resources: {cpu: 0.3, memory: 1024Mi, disk: 1G}},
                                            {name: a, value: ""}]})");
  const Json live = Yaml(R"(spec: {defaulted: 1, list: [{name: a},
                                   {name: b, resources: {cpu: 300m, memory: 1Gi, disk: 1Gi}}]})");
  std::vector<std::string> found;
  for (const v1::Difference& each : CompareManifest(wanted, live, "m")) {
    found.push_back(absl::StrCat(each.path(), " ", each.pointer(), " ", each.live()));
  }
  EXPECT_THAT(found,
              ElementsAre(R"(spec.list[name=b].resources.disk /spec/list/0/resources/disk "1Gi")",
                          R"(spec.list /spec/list ["a","b"])"));
}

TEST(DecideTest, ALiveObjectOfTheWrongShapeIsRefused) {
  v1::DecideRequest request;
  request.mutable_policy()->set_field_manager("m");
  request.set_wanted(R"({"kind": "Thing"})");
  for (const char* live : {"true", "[]", "{}", R"({"metadata": 1})"}) {
    request.set_live(live);
    EXPECT_TRUE(absl::IsInvalidArgument(Decide(request).status())) << live;
  }
}

TEST(OwnershipTest, AMapWhoseMembersWereAllTakenIsNotOwned) {
  const Json wanted = Yaml("{metadata: {name: n}, spec: {values: {a: 1}}}");
  const Json live = Yaml(R"({spec: {values: {a: 1}}, metadata: {managedFields: [{manager: m,
      operation: Apply, fieldsV1: {"f:metadata": {}, "f:spec": {"f:values": {}}}}]}})");
  EXPECT_TRUE(StillOwns("m", wanted, live));
  EXPECT_FALSE(StillOwns("other", wanted, live));
  EXPECT_FALSE(StillOwns("m", wanted, With(live, "spec: {values: {a: 2}}")));
}

}  // namespace
}  // namespace lockstep::naming
