// The module lockstep.k8s.apply, built and installed as a collection, under the real Ansible.
#include "absl/strings/escaping.h"
#include "tests/e2e/apply_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

class AnsibleTest : public CliTest {
 protected:
  // It goes into the home folder that the harness gives every program.
  static void SetUpTestSuite() {
    const std::filesystem::path folder = NewFolder();
    Ansible({"ansible-galaxy", "collection", "build", "--output-path", folder, "deploy/ansible"})
        .Checked();
    Ansible({"ansible-galaxy", "collection", "install", "--offline",
             std::filesystem::directory_iterator(folder)->path()})
        .Checked();
  }

  static Output Ansible(const Args& command, StringMap env = {}) {
    env["LC_ALL"] = "C.UTF-8";
    return RunCommand(command, {.env = std::move(env)});
  }

  // Runs one task for each of `tasks`, which are the module's options, and goes on after failures.
  // No kubeconfig is in the environment. Returns the result of each.
  std::vector<Json> Play(const std::vector<Json>& tasks) {
    const std::filesystem::path folder = NewFolder();
    Json play = Yaml("{hosts: localhost, gather_facts: false}");
    std::string names;
    for (const Json& options : tasks) {
      const std::string name = absl::StrCat("task", play["tasks"].size());
      play["tasks"].push_back(
          {{"lockstep.k8s.apply", options}, {"register", name}, {"ignore_errors", true}});
      absl::StrAppend(&names, name, ",");
    }
    play["tasks"].push_back(
        {{"copy", {{"dest", folder / "results"}, {"content", "{{ [" + names + "] | to_json }}"}}}});
    Ansible({"ansible-playbook", WriteFile(folder / "play.json", DumpJson(Json::array({play})))})
        .Checked();
    return Json::parse(ReadText(folder / "results"));
  }
};

TEST_F(AnsibleTest, ChangesAnImmutableSecretAndASelectorOnceAndNothingUnderCheck) {
  AddNode("a");
  const auto play = [&](const std::string& password, const std::string& tier, Args flags = {}) {
    const std::string variables =
        WriteFile(NewFolder() / "vars.json", DumpJson({{"db_password", password}, {"tier", tier}}));
    flags.insert(flags.begin(), {"ansible-playbook", "examples/ansible/shop.yml", "-vvv", "--diff",
                                 "-e", "@" + variables});
    const Output played = Ansible(flags, {{"KUBECONFIG", kubeconfig()}});
    EXPECT_THAT(played.out + played.err,
                AllOf(Not(HasSubstr(password)), Not(HasSubstr(absl::Base64Escape(password)))));
    return played.Checked();
  };
  EXPECT_THAT(play("content-A", "blue"), HasSubstr("changed=1"));
  const std::string old = UidOf(Get("Deployment", "shop"));
  const std::vector<Json> secrets = List("Secret");

  EXPECT_THAT(
      play("content-B", "green", {"--check"}),
      AllOf(HasSubstr("changed=1"), HasSubstr(R"(+spec.selector.matchLabels.tier: "green")"),
            HasSubstr(R"x(+data.password: "(hidden)" (changed))x")));
  EXPECT_EQ(UidOf(Get("Deployment", "shop")), old);
  EXPECT_TRUE(List("Secret") == secrets);

  const std::string changed = play("content-B", "green");
  EXPECT_THAT(changed, HasSubstr("changed=1"));
  const Json pod = ReadyPods("tier=green").at(0);
  const std::string name = pod["spec"]["containers"][0]["envFrom"][0]["secretRef"]["name"];
  EXPECT_EQ(SecretData(name).at("password"), "content-B");
  EXPECT_THAT(changed, HasSubstr("The password is in " + name));
  EXPECT_THAT(play("content-B", "green"), HasSubstr("changed=0"));
}

TEST_F(AnsibleTest, OptionsMeanWhatTheyDoInTheKubernetesModule) {
  const Cluster other = AddNamespace("other");
  const Json base = {{"kubeconfig", kubeconfig()}, {"namespace", other.ns()}};
  const auto task = [&](const Json& options) {
    Json merged = base;
    merged.update(options);
    return merged;
  };
  const Json here = With(ConfigMap("1", true), "metadata: {namespace: " + ns() + "}");
  const std::string text =
      "---\n# empty\n---\n" + DumpJson(ImmutableSecret("1")) + "\n---\n" + DumpJson(here);
  const std::string changed =
      WriteFile(NewFolder() / "$HOME.yaml", DumpJson(With(here, "data: {a: '2'}")));
  const std::vector<Json> results = Play({
      task({{"definition", text}, {"fixed_names", true}}),
      task({{"src", std::filesystem::path(changed).parent_path()},
            {"fixed_names", true},
            {"kubeconfig", Json::parse(ReadText(kubeconfig()))}}),
      task({{"definition", Job("job:1")}, {"context", "absent"}}),
      task({{"state", "absent"},
            {"definition", Yaml("{apiVersion: v1, kind: Secret, metadata: {name: config}}")}}),
      task({{"state", "absent"},
            {"definition", ImmutableSecret("1")},
            {"kubeconfig", "# As text.\n" + ReadText(kubeconfig())}}),
      task({{"definition", {Named(ConfigMap("1"), "member")}}, {"set", "shop"}}),
      task({{"state", "absent"}, {"set", "shop"}, {"wait", true}}),
  });
  std::vector<std::string> states;
  states.reserve(results.size());
  for (const Json& result : results) {
    states.emplace_back(result["failed"] == true    ? "failed"
                        : result["changed"] == true ? "changed"
                                                    : "ok");
  }
  ASSERT_THAT(states,
              ElementsAre("changed", "failed", "failed", "changed", "ok", "changed", "changed"))
      << DumpJson(results);
  EXPECT_THAT(StringAt(results[1], "msg"), HasSubstr("data.a cannot be changed in place"));
  EXPECT_THAT(StringAt(results[2], "msg"), HasSubstr("no context \"absent\""));
  EXPECT_EQ(Get("ConfigMap", "config")["data"]["a"], "1");
  EXPECT_THAT(other.Names("Secret"), IsEmpty());
  EXPECT_FALSE(other.Exists("ConfigMap", "member"));
}

TEST_F(AnsibleTest, ItsDocumentationParses) {
  EXPECT_THAT(Ansible({"ansible-doc", "lockstep.k8s.apply"}).Checked(), HasSubstr("allow_replace"));
}

}  // namespace
}  // namespace lockstep::e2e
