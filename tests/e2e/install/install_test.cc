// What `make dist` and `make install` produce, away from the checkout.
#include "absl/strings/str_split.h"
#include "tests/e2e/harness/fixture.h"
#include "tests/support/yaml.h"

namespace lockstep::e2e {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

constexpr absl::Duration kSlow = absl::Minutes(10);

// The tarball, unpacked and then moved. It holds what `make install` installs.
const fs::path& Prefix() {
  static const fs::path prefix = [] {
    const fs::path folder = NewFolder();
    const Output made =
        Child({"deploy/local/run", "image", "--binaries", Binaries(), "tarball", folder},
              {.env = {{"LC_ALL", "C.UTF-8"}}})
            .Wait(kSlow);
    const Args lines = absl::StrSplit(made.Checked(), '\n');
    fs::path moved = folder / "a moved folder";
    create_directory(moved);
    RunCommand({"tar", "-xzf", lines.front(), "-C", moved, "--strip-components=1"}).Checked();
    return moved;
  }();
  return prefix;
}

TEST(InstallTest, ProgramsLoadNothingFromTheCheckoutOrItsTools) {
  for (const char* name : {"lockstep", "kubectl-lockstep", "lockstep-gateway", "lockstep-naming",
                           "lockstep-amqp", "lockstep-nodes"}) {
    // The loader then reports every file that it tries, found or not.
    const Output run =
        RunCommand({Prefix() / "bin" / name, "--help"}, {.env = {{"LD_DEBUG", "libs"}}});
    EXPECT_EQ(run.exit_code, 0) << name;
    EXPECT_THAT(run.err, HasSubstr(Prefix() / "bin/../lib/lockstep/libstdc++")) << name;
    EXPECT_THAT(run.err, Not(HasSubstr(fs::current_path()))) << name;
    EXPECT_THAT(run.err, Not(HasSubstr(fs::canonical(".tools")))) << name;
  }
}

TEST(InstallTest, PluginChartAndProtosWorkFromThere) {
  const std::string path = (Prefix() / "bin").string() + ":/usr/bin:/bin";
  RunCommand({".tools/env/bin/kubectl", "lockstep", "version"}, {.env = {{"PATH", path}}})
      .Checked();
  const fs::path share = Prefix() / "share/lockstep";
  EXPECT_THAT(RunCommand({"helm", "template", share / "chart", "--include-crds"}).Checked(),
              HasSubstr("configureddaemonsets.lockstep.dev"));
  EXPECT_THAT(RunCommand({"kustomize", "build", share / "manifests"}).Checked(),
              HasSubstr("lockstep-gateway"));
  RunCommand(
      {"protoc", "-I", share / "proto", "-o", "/dev/null", "lockstep/nodes/v1/inventory.proto"})
      .Checked();
  EXPECT_TRUE(exists(share / "licenses/libgrpc/SUMMARY"));
  EXPECT_TRUE(exists(share / "licenses/pcre2/LICENCE.md"));
  for (const auto& package : std::filesystem::directory_iterator(share / "licenses")) {
    EXPECT_GT(std::ranges::distance(std::filesystem::directory_iterator(package)), 1)
        << package << " has no licence text";
  }
}

TEST(InstallTest, TheKrewManifestDescribesAnArchiveThatRunsThroughALink) {
  const fs::path dist = Prefix().parent_path();
  const Json platform = Yaml(ReadText(dist / "krew/lockstep.yaml"))["spec"]["platforms"][0];
  const fs::path archive = dist / fs::path(StringAt(platform, "uri")).filename();
  EXPECT_THAT(RunCommand({"sha256sum", archive}).Checked(),
              StartsWith(StringAt(platform, "sha256") + " "));
  // Krew refuses an archive that has links.
  EXPECT_THAT(RunCommand({"tar", "-tvzf", archive}).Checked(), Not(HasSubstr(" -> ")));
  const fs::path store = NewFolder();
  RunCommand({"tar", "-xzf", archive, "-C", store}).Checked();
  const fs::path link = NewFolder() / "kubectl-lockstep";
  create_symlink(store / StringAt(platform, "bin"), link);
  const std::string version = RunCommand({link, "version", "-o", "json"}).AsJson()["version"];
  EXPECT_TRUE(exists(dist / ("lockstep-k8s-" + version + ".tar.gz")));
}

TEST(InstallTest, InstalledProgramsPlayTheWholeDemo) {
  const Output demo =
      Child({"deploy/local/run", "demo", "--binaries", Prefix() / "bin"}).Wait(kSlow);
  EXPECT_THAT(demo.Checked(), HasSubstr("Every claim held."));
}

}  // namespace
}  // namespace lockstep::e2e
