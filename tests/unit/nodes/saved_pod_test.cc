#include "lib/preview/saved_pod.h"

#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "lib/preview/children.h"
#include "lib/preview/saved_pod_page.h"
#include "services/nodes/scheduling.h"
#include "tests/support/yaml.h"

namespace lockstep::preview {
namespace {

using ::testing::ElementsAre;
using ::testing::SizeIs;

const kube::Key kSet{"cloud", "agent"};

Json PodOn(const std::string& node, const std::string& image = "agent:1") {
  Json pod = Yaml(absl::StrCat(R"(
metadata:
  labels: {app: agent}
  annotations: {note: kept, lockstep.dev/pod-hash: h, lockstep.dev/revision: r,
                lockstep.dev/holds: '{"shared":"u-)",
                               node, R"("}'}
spec:
  volumes: [{secret: {secretName: conf-)",
                               node, R"(}}, {secret: {secretName: tls}}]
)"));
  pod["spec"]["containers"] = Json::array({{{"image", image}}});
  nodes::PinToNode(pod["spec"], node);
  MarkAsChild(pod, kube::kPods, kSet, node);
  return pod;
}

SavedPod SavedOn(const std::string& node, const std::string& image = "agent:1") {
  return SavedPod::Of(PodOn(node, image), {{{"Secret", "conf"}, "conf-" + node}});
}

TEST(SavedPod, ComesBackWholeFromAPageWhoseNodesShareATemplate) {
  SavedPodPage page;
  for (const char* node : {"a", "b"}) ASSERT_TRUE(page.Add(node, SavedOn(node)));
  StringMap data = page.Data();
  EXPECT_THAT(data, SizeIs(3));
  EXPECT_EQ(page.Holds(), R"({"shared":["u-a","u-b"]})");

  data["added-by-admission"] = "x";
  const SavedPodPage read = SavedPodPage::FromData(data);
  EXPECT_THAT(read.Nodes(), ElementsAre("a", "b"));
  EXPECT_EQ(read.Get("b").value().Manifest(kSet, "b"), PodOn("b"));
}

TEST(SavedPod, ACopyOfARunningPodLeavesOutWhatTheClusterAdded) {
  Json live = PodOn("a");
  live.merge_patch(Yaml(R"(
metadata:
  uid: u
  annotations: {lockstep.dev/node-uid: n, cni.example/ip: 192.0.2.1}
  managedFields:
  - {manager: lockstep, fieldsV1: {"f:metadata": {"f:annotations": {"f:note": {}}}}}
  - {manager: cni, fieldsV1: {"f:metadata": {"f:annotations": {"f:cni.example/ip": {}}}}}
spec: {nodeName: a, ephemeralContainers: [{name: debug}]}
status: {phase: Running}
)"));
  EXPECT_EQ(SavedPod::Of(live, {}).Manifest(kSet, "a"), PodOn("a"));
}

TEST(SavedPodPage, IsBoundedInNodesAndBytesAndDropsUnusedTemplates) {
  SavedPodPage page;
  const std::string half(SavedPodPage::kMostBytes / 2, 'x');
  ASSERT_TRUE(page.Add("a", SavedOn("a", half + "1")));
  EXPECT_FALSE(page.Add("b", SavedOn("b", half + "2")));
  page.Erase("a");
  EXPECT_THAT(page.Data(), SizeIs(0));

  size_t added = 0;
  while (page.Add(absl::StrCat(added), SavedOn(absl::StrCat(added), half))) ++added;
  EXPECT_EQ(added, SavedPodPage::kMostNodes);
}

}  // namespace
}  // namespace lockstep::preview
