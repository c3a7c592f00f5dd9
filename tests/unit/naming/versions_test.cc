#include "lib/rpc/convert.h"
#include "services/naming/naming.h"
#include "tests/support/manifests.h"
#include "tests/support/status.h"

namespace lockstep::naming {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::MatchesRegex;

constexpr const char* kSecret =
    "{apiVersion: v1, kind: Secret, metadata: {name: db}, immutable: true, stringData: {pw: a}}";
constexpr const char* kConfigMap =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: db}, immutable: true, data: {pw: a}}";
constexpr const char* kJob = R"({apiVersion: batch/v1, kind: Job,
    metadata: {name: migrate, annotations: {lockstep.dev/naming: versioned}},
    spec: {template: {spec: {containers: [{envFrom: [{secretRef: {name: db}}]}]}}}})";

class NameVersionsTest : public ::testing::Test {
 protected:
  NameVersionsTest() {
    request_.set_key("0123456789abcdef");
    bundle_.set_scope("node-1");
  }

  v1::NamedBundle Name(const std::vector<Json>& manifests) {
    bundle_.clear_manifests();
    for (const Json& manifest : manifests) bundle_.add_manifests(DumpJson(manifest));
    return NameVersions(request_).value().bundles(0);
  }
  std::string NameOf(const Json& manifest) { return Name({manifest}).manifests().at(0).name(); }

  v1::NameVersionsRequest request_;
  v1::Bundle& bundle_ = *request_.add_bundles();
};

// These names are in users' clusters. If this test fails, an upgrade would rename their objects.
TEST_F(NameVersionsTest, NamesNeverChange) {
  const v1::NamedBundle named = Name({Yaml(kSecret), Yaml(kConfigMap), Yaml(kJob)});
  EXPECT_EQ(named.manifests(0).name(), "db-71hnadpxke");
  EXPECT_EQ(named.manifests(1).name(), "db-7m488bw08w");
  EXPECT_EQ(named.manifests(2).name(), "migrate-7h53am6bdd");
}

TEST_F(NameVersionsTest, TheNameFollowsContentScopeAndKeyButNotMetadata) {
  const std::string name = NameOf(Yaml(kSecret));
  EXPECT_EQ(NameOf(With(Yaml(kSecret), "{metadata: {labels: {a: b}}, type: Opaque}")), name);
  EXPECT_EQ(NameOf(With(Yaml(kSecret), "{stringData: null, data: {pw: YQ==}}")), name);
  std::set<std::string> names = {name, NameOf(With(Yaml(kSecret), "stringData: {pw: b}"))};
  bundle_.set_scope("node-2");
  names.insert(NameOf(Yaml(kSecret)));
  request_.set_key("another key of 16");
  names.insert(NameOf(Yaml(kSecret)));
  EXPECT_EQ(names.size(), 4);
}

TEST_F(NameVersionsTest, OnlySecretsNeedTheKey) {
  request_.set_unkeyed_config_maps(true);
  const auto names = [&] {
    return std::vector{NameOf(Yaml(kSecret)), NameOf(Yaml(kConfigMap)), NameOf(Yaml(kJob))};
  };
  const std::vector<std::string> before = names();
  request_.set_key("another key of 16");
  EXPECT_THAT(names(), ElementsAre(::testing::Ne(before[0]), before[1], before[2]));
  request_.set_key("short");
  EXPECT_THAT(NameVersions(request_), StatusIs(absl::StatusCode::kInvalidArgument));
}

TEST_F(NameVersionsTest, ALiveVersionWithEqualContentIsReusedWhateverItsName) {
  v1::LiveVersion& live = *bundle_.add_live();
  live.set_digest(Name({Yaml(kSecret)}).manifests(0).digest());
  live.set_kind("Secret");
  live.set_name("from-an-old-release");
  live.set_version_of("db");
  const v1::NamedBundle named = Name({Yaml(kJob), Yaml(kSecret)});
  EXPECT_TRUE(named.manifests(1).reused());
  EXPECT_EQ(ParseJson(named.manifests(1).manifest()).value(), Yaml(R"({apiVersion: v1, kind: Secret,
      metadata: {name: from-an-old-release, annotations: {lockstep.dev/version-of: db}},
      immutable: true, data: {pw: YQ==}})"));
  EXPECT_THAT(named.manifests(0).manifest(), HasSubstr(R"({"name":"from-an-old-release"})"));
  EXPECT_FALSE(Name({With(Yaml(kSecret), "stringData: {pw: b}")}).manifests(0).reused());
}

TEST_F(NameVersionsTest, TheAnnotationOverridesImmutability) {
  EXPECT_EQ(NameOf(With(Yaml(kSecret), "immutable: false")), "db");
  EXPECT_EQ(NameOf(With(Yaml(kSecret), "metadata: {annotations: {lockstep.dev/naming: fixed}}")),
            "db");
  EXPECT_NE(NameOf(With(Yaml(kSecret), R"({immutable: false,
                metadata: {annotations: {lockstep.dev/naming: versioned}}})")),
            "db");
}

TEST_F(NameVersionsTest, NamesStayValidAndDistinctAtAnyLength) {
  std::set<std::string> names;
  for (size_t length = 1; length <= 251; ++length) {
    const std::string patch = "metadata: {name: " + std::string(length, 'a') + ".b}";
    for (const auto& [manifest, limit] : {std::pair(kSecret, 253), std::pair(kJob, 57)}) {
      const std::string name = NameOf(With(Yaml(manifest), patch));
      EXPECT_LE(name.size(), limit);
      EXPECT_THAT(name, MatchesRegex("a+(\\.b)?-[a-z0-9]{10}"));
      EXPECT_TRUE(names.insert(name).second);
    }
  }
}

TEST_F(NameVersionsTest, ABadManifestFailsItsBundleAndNamesTheCause) {
  const auto error = [&](std::string_view patch) {
    return Name({With(Yaml(kSecret), patch)}).error().message();
  };
  EXPECT_THAT(error("stringData: {pw: 1234}"), HasSubstr("stringData.pw must be a string"));
  for (const char* name : {"''", "имя", "db-é", "db.", "DB"}) {
    EXPECT_THAT(error(absl::StrCat("metadata: {name: ", name, "}")), HasSubstr("metadata.name"));
  }
  for (const std::string text : {"!", "hunter2", "x y", "aGk", "aGk.", "a Gk=", "aGk=aGk="}) {
    EXPECT_THAT(error("data: {x: '" + text + "'}"), HasSubstr("data.x is not base64")) << text;
  }
  EXPECT_THAT(error("metadata: {annotations: {lockstep.dev/naming: typo}}"),
              HasSubstr("versioned or fixed"));
  EXPECT_THAT(Name({With(Yaml(kJob), "kind: CronJob")}).error().message(),
              HasSubstr("can be versioned"));
  EXPECT_THAT(Name({Yaml(kSecret), Yaml(kSecret)}).error().message(), HasSubstr("given twice"));
}

class CollectVersionsTest : public ::testing::Test {
 protected:
  // A letter for each version, oldest first and a minute apart: c(urrent), u(sed) or - (neither).
  std::vector<std::string> Removable(std::string_view states, int keep, int now_minutes = 60) {
    v1::CollectVersionsRequest request;
    *request.mutable_now() = Minute(now_minutes);
    v1::VersionGroup& group = *request.add_groups();
    group.set_keep(keep);
    group.mutable_grace()->set_seconds(120);
    for (int i = static_cast<int>(states.size()) - 1; i >= 0; --i) {
      v1::StoredVersion& version = *group.add_versions();
      version.set_name(absl::StrCat(i));
      version.set_version_of("db");
      *version.mutable_create_time() = Minute(i);
      version.set_current(states[i] == 'c');
      version.set_in_use(states[i] == 'u');
    }
    result_ = CollectVersions(request).value().collections(0);
    std::vector<std::string> names;
    for (const v1::StoredVersion& version : result_.removable()) names.push_back(version.name());
    return names;
  }

  static google::protobuf::Timestamp Minute(int minute) {
    return rpc::ToProto(absl::UnixEpoch() + absl::Minutes(minute));
  }

  v1::Collection result_;
};

TEST_F(CollectVersionsTest, KeepsTheCurrentTheUsedAndTheNewestUnused) {
  EXPECT_THAT(Removable("u--u--c", 2), ElementsAre("1", "2"));
  EXPECT_THAT(Removable("c---", 1), ElementsAre("1", "2"));
  EXPECT_THAT(Removable("--c", 5), IsEmpty());
  EXPECT_FALSE(result_.has_recheck_time());
}

TEST_F(CollectVersionsTest, AFamilyThatIsNoLongerWantedKeepsOnlyTheUsed) {
  EXPECT_THAT(Removable("-u-", 2), ElementsAre("0", "2"));
}

TEST_F(CollectVersionsTest, GraceRunsFromTheSuccessorsCreation) {
  EXPECT_THAT(Removable("--c", 0, 3), ElementsAre("0"));
  EXPECT_EQ(result_.recheck_time().seconds(), 240);
  EXPECT_THAT(Removable("--c", 0, 4), ElementsAre("0", "1"));
}

}  // namespace
}  // namespace lockstep::naming
