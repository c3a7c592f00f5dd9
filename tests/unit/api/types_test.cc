#include "lib/api/types.h"

#include <gmock/gmock.h>

#include "lib/api/patch.h"
#include "lib/api/references.h"
#include "lib/api/status.h"
#include "lib/base/file.h"
#include "tests/support/yaml.h"

namespace lockstep::api {
namespace {

// A value that has every field of `schema`, each with a value of its own.
Json Sample(const Json& schema, int& counter) {
  const std::string& type = StringAt(schema, "type");
  if (type == "array") return Json::array({Sample(At(schema, "items"), counter)});
  if (type == "boolean") return ++counter % 2 == 0;
  if (type == "integer") return ++counter;
  if (StringAt(schema, "format") == "date-time") return "2027-01-08T09:30:00Z";
  if (type != "object") return "text " + std::to_string(++counter);
  Json object = Json::object();
  if (!schema.contains("properties")) object["any"] = std::to_string(++counter);
  for (const auto& [key, member] : At(schema, "properties").items()) {
    object[key] = Sample(member, counter);
  }
  return object;
}

Json SchemaOf(const std::string& plural) {
  const Json crd = Yaml(ReadFile("deploy/helm/lockstep/crds/" + plural + ".yaml").value());
  return At(crd["spec"]["versions"][0], "schema", "openAPIV3Schema", "properties");
}

template <typename Spec, typename Status>
void ExpectTypesToMatch(const std::string& plural) {
  const Json parts = SchemaOf(plural);
  int counter = 0;
  const Json spec = Sample(parts["spec"], counter);
  EXPECT_EQ(ToJson(Parse<Spec>(spec)), spec) << plural;
  Json status = Sample(parts["status"], counter);
  status["conditions"][0]["status"] = "True";
  Json read = ToJson(Parse<Status>(status));
  read.update(ToJson(Parse<CommonStatus>(status)));
  EXPECT_EQ(read, status) << plural;
  EXPECT_EQ(ToJson(Status()), Json::object()) << plural;
}

TEST(TypesTest, EveryFieldOfEachSchemaSurvivesItsType) {
  ExpectTypesToMatch<amqp_server::Spec, amqp_server::Status>("amqpservers");
  ExpectTypesToMatch<amqp_user::Spec, amqp_user::Status>("amqpusers");
  ExpectTypesToMatch<configured_daemon_set::Spec, configured_daemon_set::Status>(
      "configureddaemonsets");
  ExpectTypesToMatch<manifest_set::Spec, manifest_set::Status>("manifestsets");
}

TEST(TypesTest, EachReferringFieldIsInASchema) {
  int counter = 0;
  Json all = Json::object();
  for (const char* plural : {"amqpservers", "amqpusers", "configureddaemonsets"}) {
    all.update(Sample(SchemaOf(plural)["spec"], counter));
  }
  const ReferringFields fields = ReferringFieldsOf(all);
  const auto is_text = [](const Json* name) { return name->is_string(); };
  EXPECT_EQ(std::ranges::count_if(fields.secret_names, is_text), 5);
  EXPECT_EQ(std::ranges::count_if(fields.config_map_names, is_text), 1);
}

TEST(TypesTest, EmptyIsNotAbsentWhereThatMatters) {
  const Json given = Yaml(R"({serverRef: {name: a}, vhosts: [{name: a, permissions: {}}], tags: [],
                              revoked: false, limits: {connections: 0}})");
  const auto spec = Parse<amqp_user::Spec>(given);
  EXPECT_EQ(ToJson(spec), given);
  EXPECT_TRUE(spec.vhosts[0].permissions.has_value());
  EXPECT_FALSE(spec.vhosts[0].topic_permissions.is_set);
}

TEST(TypesTest, APatchHasOnlyWhatChanged) {
  const auto before = Parse<amqp_user::Spec>(
      Yaml("{serverRef: {name: a, namespace: b}, user: u, tags: [x], revoked: true}"));
  amqp_user::Spec after = before;
  EXPECT_EQ(PatchOfSpec(before, after), Yaml("spec: {}"));
  after.server_ref.name = "c";
  after.tags.emplace_back("z");
  after.revoked.reset();
  EXPECT_EQ(PatchOfSpec(before, after),
            Yaml("spec: {serverRef: {name: c}, tags: [x, z], revoked: null}"));
}

TEST(TypesTest, AValueOfTheWrongTypeCountsAsAbsent) {
  const Json wrong = Yaml("{serverRef: 1, vhosts: {a: b}, revoked: 'true', limits: [], user: 1}");
  EXPECT_TRUE(Parse<amqp_user::Spec>(wrong) == amqp_user::Spec());
}

}  // namespace
}  // namespace lockstep::api
