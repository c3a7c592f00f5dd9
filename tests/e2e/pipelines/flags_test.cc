// -k, --as and shell completion.
#include "tests/e2e/apply_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

namespace fs = std::filesystem;

using ::testing::AllOf;
using ::testing::HasSubstr;

using FlagsTest = CliTest;

TEST_F(FlagsTest, AKustomizationIsBuiltByKustomizeOrElseKubectl) {
  const fs::path folder = NewFolder() / "-a b;c";
  WriteFile(folder / "config.json", DumpJson(ConfigMap("1")));
  WriteFile(folder / "kustomization.yaml", "{resources: [config.json], namePrefix: prod-}");
  const auto apply_with = [&](const std::string& tool) {
    const fs::path tools = NewFolder();
    if (!tool.empty()) fs::create_symlink(fs::canonical(".tools/env/bin/" + tool), tools / tool);
    return RunCommand({"env", "-C", folder.parent_path(), "PATH=" + tools.string(),
                       Binaries() / "lockstep", "apply", "--kustomize=-a b;c", "--kubeconfig",
                       kubeconfig()});
  };
  EXPECT_THAT(apply_with("kustomize").Checked(), HasSubstr("prod-config created"));
  EXPECT_THAT(apply_with("kubectl").Checked(), HasSubstr("prod-config unchanged"));
  EXPECT_THAT(apply_with("").err, HasSubstr("needs kustomize or kubectl"));

  WriteFile(folder / "kustomization.yaml", "resources: [absent.yaml]");
  const Output broken = Lockstep({"diff", "-k", folder});
  EXPECT_EQ(broken.exit_code, 2);
  EXPECT_THAT(broken.err, AllOf(HasSubstr("absent.yaml"), HasSubstr("exited with 1")));
  EXPECT_EQ(Lockstep({"apply"}).exit_code, 2);
}

TEST_F(FlagsTest, ItActsAsWhomTheFlagsOrTheKubeconfigName) {
  Kubectl({"create", "rolebinding", "team", "--clusterrole=cluster-admin", "--group=team"})
      .Checked();
  EXPECT_THAT(Put({ConfigMap("1")}, {"--as", "someone"}).message(),
              HasSubstr("User \"someone\" cannot"));
  Eventually("the group may write", [&] {
    return Put({ConfigMap("1")}, {"--as", "someone", "--as-group", "a", "--as-group", "team"})
               .outcomes == "created";
  });
  EXPECT_THAT(Put({ConfigMap("1")}, {"--as-group", "team"}).output.err, HasSubstr("give --as"));

  Json config = Json::parse(ReadText(kubeconfig()));
  config["users"][0]["user"].update(
      Yaml("{as: robot, as-groups: [team], as-uid: u, as-user-extra: {a.b/c: [d]}}"));
  const std::string path = WriteFile(NewFolder() / "config", DumpJson(config));
  EXPECT_OUTCOMES(Put({ConfigMap("2")}, {"--kubeconfig", path}), "updated");
  EXPECT_THAT(Put({ConfigMap("3")}, {"--kubeconfig", path, "--as-group", "a"}).message(),
              HasSubstr("User \"robot\" cannot"));
}

TEST(CompletionTest, BashGetsCommandsFlagsAndChoices) {
  const auto complete = [](const std::string& words) {
    return RunCommand({"bash", "-c",
                       "source <(lockstep completion bash); COMP_WORDS=(lockstep " + words +
                           R"sh(); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
                       _lockstep lockstep "${COMP_WORDS[-1]}"; echo -n "${COMPREPLY[*]}")sh"})
        .Checked();
  };
  EXPECT_EQ(complete("d"), "diff delete");
  EXPECT_EQ(complete("apply -f a --allow"), "--allow-replace");
  EXPECT_EQ(complete("apply --wait --ti"), "--timeout");
  EXPECT_EQ(complete("status -o ''"), "text json");
  EXPECT_EQ(complete("completion z"), "zsh");
  // That leaves file names to the shell.
  EXPECT_EQ(complete("apply -f ''"), "");
}

}  // namespace
}  // namespace lockstep::e2e
