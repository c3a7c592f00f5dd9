// The parts of a plan that need no cluster. Whether it predicts well is in tests/e2e/plan.
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "cli/line_diff.h"
#include "cli/plan/print.h"
#include "cli/plan/show.h"
#include "cli/yaml_text.h"
#include "lib/preview/observe.h"
#include "tests/support/status.h"
#include "tests/support/yaml.h"

namespace lockstep::cli {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

TEST(LineDiffTest, PrintsWhatDiffDoes) {
  EXPECT_THAT(UnifiedDiff("a\n", "a\n"), IsEmpty());
  EXPECT_THAT(UnifiedDiff("", "a\n"), ElementsAre("@@ -0,0 +1 @@", "+a"));
  EXPECT_THAT(UnifiedDiff("a\n", "a"),
              ElementsAre("@@ -1 +1 @@", "-a", "+a", "\\ No newline at end of file"));
  EXPECT_THAT(UnifiedDiff("x\n1\n2\n3\n4\n5\n6\n7\n", "1\n2\n3\n4\n5\n6\n7\ny\n"),
              ElementsAre("@@ -1,4 +1,3 @@", "-x", " 1", " 2", " 3", "@@ -6,3 +5,4 @@", " 5", " 6",
                          " 7", "+y"));
}

TEST(LineDiffTest, ChangesAsFewLinesAsPossible) {
  for (int seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    std::string lines[2];
    std::string texts[2];
    for (int side = 0; side < 2; ++side) {
      for (size_t n = random() % 20; n > 0; --n) {
        lines[side] += static_cast<char>('a' + random() % 3);
        texts[side] += {lines[side].back(), '\n'};
      }
    }
    // The length of the longest common subsequence, by the textbook's table.
    std::vector common(lines[0].size() + 1, std::vector<size_t>(lines[1].size() + 1));
    for (size_t i = 0; i < lines[0].size(); ++i) {
      for (size_t j = 0; j < lines[1].size(); ++j) {
        common[i + 1][j + 1] = lines[0][i] == lines[1][j]
                                   ? common[i][j] + 1
                                   : std::max(common[i][j + 1], common[i + 1][j]);
      }
    }
    const std::vector<std::string> diff = UnifiedDiff(texts[0], texts[1]);
    for (int side = 0; side < 2; ++side) {
      const auto is_marked = [&](const std::string& line) { return line[0] == "-+"[side]; };
      ASSERT_EQ(std::ranges::count_if(diff, is_marked), lines[side].size() - common.back().back())
          << lines[0] << " to " << lines[1];
    }
  }
}

TEST(YamlTextTest, ReadsBackAsTheSameValue) {
  const Json value =
      Yaml(R"({a: "true", b: "1", c: "", d: "x\ny\n", e: [1, null, {}], f: "a: b"})");
  EXPECT_EQ(Yaml(YamlText(value)), value);
  EXPECT_THAT(YamlText(value), HasSubstr("d: |\n  x\n  y\n"));
}

// The sizes of the groups of 40 nodes whose added line is `line`. Node N is in rack N / 4.
std::vector<size_t> GroupSizes(std::string_view line, bool* varies = nullptr) {
  Groups groups;
  for (int i = 0; i < 40; ++i) {
    const std::string node = absl::StrCat("cmp-", 100 + i);
    const std::string rack = absl::StrCat(i / 4);
    const std::string text = absl::StrReplaceAll(line, {{"$NODE", node},
                                                        {"$RACK", rack},
                                                        {"$ODD", i % 2 == 0 ? "many" : "few"},
                                                        {"$OWN", absl::StrCat("x", i * 7919)}});
    groups.Add({.node = node,
                .files = {{"file", {absl::StrCat(" context of ", i), "+" + text}}},
                .variables = {{"name", node}, {"rack", rack}}});
  }
  std::vector<size_t> sizes;
  for (const Group& group : std::move(groups).Finish()) {
    sizes.push_back(group.nodes.size());
    if (varies != nullptr) *varies = group.varies;
  }
  return sizes;
}

TEST(GroupsTest, NodesThatDifferOnlyInTheirOwnTextsAreOneGroup) {
  bool varies = true;
  EXPECT_THAT(GroupSizes("$NODE.example is in rack $RACK with 4 workers", &varies),
              ElementsAre(40));
  EXPECT_FALSE(varies);
}

TEST(GroupsTest, AFewOtherValuesSplitAGroupAndManyMakeItVary) {
  EXPECT_THAT(GroupSizes("workers on $NODE = $ODD"), ElementsAre(20, 20));
  bool varies = false;
  EXPECT_THAT(GroupSizes("uuid = $OWN", &varies), ElementsAre(40));
  EXPECT_TRUE(varies);
}

Plan PlanWith(size_t sets, size_t groups, const std::vector<std::string>& lines) {
  SetPlan set{.key = {"ns", "agent"}, .changes = {.restarted = {"a"}}};
  set.groups.assign(groups, {PodChange::kRestarted, {"a"}, {{"file", lines}}});
  return {.sets = std::vector(sets, set)};
}

TEST(PrintTest, MarkdownFitsACommentAndClosesWhatItOpens) {
  const std::vector<std::string> lines(200, "+" + std::string(500, 'x'));
  for (const auto& [sets, groups] : {std::pair(1, 1), {1, 60}, {40, 1}}) {
    const std::string text = PlanAsMarkdown(PlanWith(sets, groups, lines));
    EXPECT_LE(text.size(), kMostMarkdownBytes);
    EXPECT_THAT(text, HasSubstr("more lines left out\n```\n\n</details>"));
    std::string rest = text;
    EXPECT_EQ(absl::StrReplaceAll({{"<details>", ""}}, &rest),
              absl::StrReplaceAll({{"</details>", ""}}, &rest));
  }
  const std::string many = PlanAsMarkdown(PlanWith(2000, 1, {"+x"}));
  EXPECT_LE(many.size(), kMostMarkdownBytes);
  EXPECT_THAT(many, HasSubstr("Left out for size"));
}

TEST(PrintTest, AUsersTextStaysText) {
  Plan plan = PlanWith(1, 1, {"+````</details>\r@all\033[2J"});
  plan.warnings = {"`x` <b>\n# y"};
  EXPECT_THAT(PlanAsMarkdown(plan),
              AllOf(HasSubstr("`````diff\n# file\n+````</details>\\r@all\\x1b[2J\n`````\n"),
                    HasSubstr("`` `x` <b>\\n# y ``\n")));
  EXPECT_THAT(PlanAsText(plan, /*colour=*/false), Not(HasSubstr("\033")));
  EXPECT_THAT(PlanAsText(plan, /*colour=*/true),
              HasSubstr("\033[32m+````</details>\\r@all\\x1b[2J\033[0m"));
}

// A set on one node, rendered without a cluster.
struct Offline {
  Offline(std::string_view config, std::string_view password)
      : overlay(OverlayOf(manifest::ParseManifests(absl::StrCat(R"(
{apiVersion: v1, kind: Node, metadata: {name: a}}
---
{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {same: hush, password: )",
                                                                password, R"(}}
---
apiVersion: lockstep.dev/v1
kind: ConfiguredDaemonSet
metadata: {name: agent}
spec:
  templateSyntax: Jinja2
  template: {spec: {containers: [{name: c, image: i}]}}
  valuesFrom: [{name: db, secretRef: {name: db}}]
  configs: [{name: conf, files: {f: ")",
                                                                config, R"("}}])"),
                                                   "test")
                              .value(),
                          "ns")
                    .value()),
        node(Predict(view, {preview::ChildrenOn(snapshot.caches(), view.inputs(), "a", {})},
                     Purpose::kRender, absl::Now())
                 ->front()) {}

  const Overlay overlay;
  const kube::Client client{kube::Connection()};
  const Snapshot snapshot{client};
  const NodeInfos nodes = WithNodesOf(overlay, {});
  const SetView view{snapshot,
                     overlay,
                     nodes,
                     std::make_shared<view::ConfiguredDaemonSet>(
                         overlay.Find(kube::kConfiguredDaemonSets, {"ns", "agent"})->object),
                     {.naming_key = Secret(std::string(32, 'k'))},
                     SetView::Reach::kOffline};
  const Prediction node;
};

std::string DiffOfPasswords(std::string_view config) {
  const Offline before(config, "hush1");
  const Offline after(config, "hush2");
  const MaskedRenderer old_renderer(before.view);
  const MaskedRenderer new_renderer(after.view, &old_renderer);
  const NodeDiff diff = DiffOf({before.node, old_renderer.Render({&before.node.assessment})[0]},
                               {after.node, new_renderer.Render({&after.node.assessment})[0]});
  return absl::StrJoin(diff.files.at(0).lines, "\n");
}

TEST(MaskTest, AChangedSecretShowsAsChangedAndNeverAsItself) {
  EXPECT_EQ(DiffOfPasswords(R"({{ db.same }}\n{{ db.password }}\n{{ db.password | upper }}\n)"),
            "@@ -1,3 +1,3 @@\n ********\n-********\n-********\n+***changed***\n+***CHANGED***");
}

TEST(MaskTest, AChangeThatTheMaskHidesIsStillReported) {
  EXPECT_THAT(DiffOfPasswords("{{ db.password == 'hush2' }}"),
              HasSubstr("does not show with masked values"));
}

TEST(MaskTest, ASecretInsideANodeResourceIsMaskedToo) {
  preview::Successor successor;
  successor.resources.push_back(Yaml(R"({kind: ManifestSet, spec: {resources: [
      {kind: Secret, stringData: {a: hush}}, {kind: ConfigMap, data: {b: open}}]}})"));
  EXPECT_THAT(DumpJson(ShownResources(successor)),
              AllOf(HasSubstr("open"), Not(HasSubstr("hush"))));
}

class NoSources : public preview::Sources {
 public:
  using Text = const std::string&;
  absl::StatusOr<preview::Source> Read(Text, const kube::Resource& resource,
                                       const kube::Key& key) const override {
    return preview::SourceNotFound(resource, key);
  }
  absl::StatusOr<bool> Exists(Text, const kube::Resource&, const kube::Key&) const override {
    return false;
  }
  absl::StatusOr<bool> IsNamespaced(Text, Text) const override { return true; }
};

TEST(MaskTest, AKeyThatAdmissionAddedToACredentialIsMasked) {
  preview::Children children;
  children.users[""].credential =
      PackedMap({{"username", "u"}, {"password", "hush"}, {"dsn", "u:hush@rabbit"}});
  const NoSources sources;
  const StringMap shown = MaskedSources(sources).Masked(children).users[""].credential.Unpack();
  EXPECT_EQ(shown.at("username"), "u");
  EXPECT_EQ(shown.at("dsn"), kMask);
}

TEST(OverlayTest, WithoutAServerAMisspeltFieldIsStillFound) {
  const Json set = Yaml(R"({apiVersion: lockstep.dev/v1, kind: ConfiguredDaemonSet,
      metadata: {name: a}, spec: {rolout: {paused: true}, configs: [{name: c, fils: {a: b}}]}})");
  EXPECT_THAT(OverlayOf({{set, "f:1"}}, "ns").status().message(),
              "f:1: unknown field, or wrong type: spec.configs[0].fils, spec.rolout");
}

}  // namespace
}  // namespace lockstep::cli
