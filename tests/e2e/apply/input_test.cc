#include "tests/e2e/apply_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

using InputTest = CliTest;

TEST_F(InputTest, ScalarsGetTheTypesThatKubectlGivesThem) {
  std::string text = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\nvalues:\n";
  for (const char* scalar : {"\"1\"",
                             "1",
                             "0644",
                             "0o17",
                             "089",
                             "0x1F",
                             "-0x1F",
                             "0b11",
                             "+1",
                             "-0",
                             "1_000",
                             "_1",
                             "on",
                             "On",
                             "oN",
                             "y",
                             "N",
                             "~",
                             "Null",
                             "nULL",
                             "1e3",
                             "1E-2",
                             "1.0",
                             "1.",
                             ".5",
                             "-.5",
                             "1.5e3",
                             "1e",
                             "1e999",
                             "1.2.3",
                             "12:30",
                             "2001-01-02",
                             "2001-01-02T03:04:05Z",
                             "9007199254740993",
                             "9223372036854775807",
                             "9223372036854775808",
                             "123456789012345678901234567890",
                             "0x",
                             "+",
                             ".",
                             "=",
                             "!!str 1",
                             "!!float 1",
                             "!!binary eA==",
                             "!custom 1",
                             "{1: a, on: b, 1.5: c}",
                             ">\n  a\n  b\n",
                             "|+\n  a\n\n",
                             R"("\x41\u00e9")"}) {
    absl::StrAppend(&text, "- ", scalar, "\n");
  }
  const Json theirs =
      Kubectl({"label", "--local", "-f", "-", "a=b", "-o", "json"}, text).AsJson()["values"];
  const Json ours = Yaml(text)["values"];
  ASSERT_EQ(ours.size(), theirs.size());
  for (size_t i = 0; i < ours.size(); ++i) EXPECT_EQ(ours[i], theirs[i]) << "scalar " << i;
}

TEST_F(InputTest, TheExamplesMeanTheSameHoweverTheyAreSaved) {
  Lockstep({"apply", "-f", "examples/shop"}).Checked();
  const std::string clean =
      ReadText("examples/shop/config.yaml") + "---\n" + ReadText("examples/shop/deployment.yaml");
  std::string crlf;
  std::string utf16 = "\xFF\xFE";
  for (const char c : clean) {
    crlf += c == '\n' ? "\r\n" : std::string(1, c);
    utf16 += std::string{c, '\0'};
  }
  const std::string json =
      Kubectl({"label", "--local", "-f", "-", "absent-", "-o", "json"}, clean).Checked();
  for (const std::string& variant :
       {crlf, "\xEF\xBB\xBF" + crlf, utf16, json, "---\n# note\n---\n" + clean + "...\n---\n"}) {
    EXPECT_OUTCOMES(Applied(Lockstep({"apply", "-f", "-", "-o", "json"}, variant)),
                    "unchanged unchanged unchanged");
  }
}

TEST_F(InputTest, EveryCharacterArrivesAsItWas) {
  const std::string text = "a \u0085 b \u2028 c \x7F \u0099 \uFFFF \uFEFF \x01 é 😀 \\u0085 \r\n";
  EXPECT_OUTCOMES(Put({ConfigMap(text)}), "created");
  EXPECT_EQ(StringAt(Get("ConfigMap", "config"), "data", "a"), text);
}

TEST_F(InputTest, TheOutputOfKubectlGetCanBeApplied) {
  Kubectl({"apply", "-f", "-"}, AsText({Workload("Deployment")})).Checked();
  const std::string saved =
      Kubectl({"get", "deployments", "-o", "yaml", "--show-managed-fields"}).Checked();
  Delete("Deployment", "web");
  EXPECT_OUTCOMES(Applied(Lockstep({"apply", "-f", "-", "-o", "json"}, saved)), "created");
}

TEST_F(InputTest, AParseErrorAnywhereAppliesNothing) {
  const std::filesystem::path folder = NewFolder();
  WriteFile(folder / "a.json", DumpJson(ConfigMap("1")));
  WriteFile(folder / "notes.txt", "not: [a manifest");
  const std::string bad = WriteFile(folder / "deeper/b.yml", "kind: Pod\nspec: a: b\n");
  const Output refused = Lockstep({"apply", "-R", "-f", folder});
  EXPECT_EQ(refused.exit_code, 1);
  EXPECT_THAT(refused.err, StartsWith("error: " + bad + ":2: "));
  EXPECT_EQ(Lockstep({"diff", "-R", "-f", folder}).exit_code, 2);
  EXPECT_FALSE(Exists("ConfigMap", "config"));
  EXPECT_EQ(Lockstep({"apply", "-f", folder}).out, "ConfigMap " + ns() + "/config created\n");
}

TEST_F(InputTest, MistakesAreNamed) {
  EXPECT_THAT(Put({With(ConfigMap("1"), "metadata: {namespace: a}")}, {"-n", ns()}).output.err,
              HasSubstr("does not match --namespace"));
  EXPECT_THAT(Put({With(ConfigMap("1"), "data: {a: 1}")}).message(),
              HasSubstr("data.a must be a string"));
  EXPECT_THAT(Put({With(ConfigMap("1"), "kind: ConfigMop")}).message(),
              HasSubstr("no kind ConfigMop"));
  EXPECT_THAT(Put({Named(ConfigMap("1"), "../secrets/x")}).message(),
              HasSubstr("not a valid name"));
  EXPECT_THAT(Put({ConfigMap("1")}, {"-n", "absent"}).message(), HasSubstr("absent"));
  EXPECT_OUTCOMES(Put({ConfigMap("1"), ConfigMap("2")}), "failed failed");
  EXPECT_THAT(Lockstep({"apply", "-f", "absent.yaml"}).err,
              AllOf(HasSubstr("absent.yaml"), HasSubstr("No such")));
  EXPECT_FALSE(Exists("ConfigMap", "config"));
}

TEST_F(InputTest, AnExecPluginLogsIn) {
  Json config = Json::parse(ReadText(kubeconfig()));
  const Json answer = {{"status", {{"token", config["users"][0]["user"]["token"]}}}};
  config["users"][0]["user"] = {{"exec", {{"command", "echo"}, {"args", {DumpJson(answer)}}}}};
  EXPECT_OUTCOMES(
      Put({ConfigMap("1")}, {"--kubeconfig", WriteFile(NewFolder() / "config", DumpJson(config))}),
      "created");
}

class NamingApiTest : public E2eTest {
 protected:
  NamingApiTest() : E2eTest({"naming"}) {}
};

// As in docs/naming-api.md.
TEST_F(NamingApiTest, GrpcurlCanNameAnObjectWithoutKubernetes) {
  const Json response = Grpcurl("naming", "lockstep.naming.v1.Naming/NameVersions",
                                Json::parse(ReadText("examples/grpc/name-versions.json")))
                            .AsJson();
  const Json& named = response["bundles"][0]["manifests"];
  EXPECT_EQ(named[0]["name"], "db-kjhh7a56hy");
  EXPECT_THAT(StringAt(named[1], "manifest"), HasSubstr(StringAt(named[0], "name")));
  EXPECT_THAT(Grpcurl("naming", "lockstep.naming.v1.Naming/NameVersions", Json::object()).err,
              HasSubstr("InvalidArgument"));
}

}  // namespace
}  // namespace lockstep::e2e
