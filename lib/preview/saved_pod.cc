#include "lib/preview/saved_pod.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "lib/base/marks.h"
#include "lib/preview/children.h"

namespace lockstep::preview {
namespace {

// Where a pod names the node that it is pinned to.
const Json::json_pointer kPin(std::string("/spec") + manifest::kPinnedNode);

SavedPod::Versions Inverse(const SavedPod::Versions& versions) {
  SavedPod::Versions inverse;
  for (const auto& [reference, name] : versions) inverse[{reference.kind, name}] = reference.name;
  return inverse;
}

void Write(const SavedPod::Versions& versions, const char* key, Json& entry) {
  for (const auto& [reference, name] : versions) entry[key][reference.kind][reference.name] = name;
}

SavedPod::Versions Read(const Json& by_kind) {
  SavedPod::Versions versions;
  for (const auto& [kind, names] : by_kind.items()) {
    for (const auto& [name, version] : AsStringMap(names)) versions[{kind, name}] = version;
  }
  return versions;
}

// What people and network plugins have put on a running pod was meant for that pod alone. Its
// managedFields tell, unless a restore has replaced them.
void DropLaterMetadata(Json& metadata) {
  const Json managers = At(metadata, "managedFields");
  const auto is_ours = [](const Json& entry) { return StringAt(entry, "manager") == "lockstep"; };
  if (std::ranges::none_of(managers, is_ours)) return;
  for (const Json& entry : managers) {
    for (const std::string section : {"labels", "annotations"}) {
      if (is_ours(entry) || !At(metadata, section).is_object()) continue;
      for (const auto& [field, unused] :
           At(entry, "fieldsV1", "f:metadata", "f:" + section).items()) {
        const std::string key(absl::StripPrefix(field, "f:"));
        if (!key.starts_with("lockstep.dev/")) metadata[section].erase(key);
      }
    }
  }
}

}  // namespace

SavedPod SavedPod::Of(Json pod, Versions versions, Versions names) {
  Json& metadata = pod["metadata"];
  DropLaterMetadata(metadata);
  Json annotations = At(metadata, "annotations");
  SavedPod saved{
      .versions = std::move(versions),
      .names = std::move(names),
      .holds = AsStringMap(ParseJson(StringAt(annotations, marks::kHolds)).value_or(Json())),
      .hash = StringAt(annotations, kPodHash),
      .revision = StringAt(annotations, kRevision)};
  for (const char* mark : {marks::kNode, marks::kNodeUid, marks::kHolds, kPodHash, kRevision,
                           marks::kRestart, kSetRestart}) {
    if (annotations.is_object()) annotations.erase(mark);
  }
  if (At(metadata, "labels").is_object()) metadata["labels"].erase(kDrained);

  Json shared = {{"metadata", {{"labels", At(metadata, "labels")}, {"annotations", annotations}}},
                 {"spec", std::move(pod["spec"])}};
  if (metadata.contains("finalizers")) shared["metadata"]["finalizers"] = metadata["finalizers"];
  // The scheduler and `kubectl debug` add these.
  shared["spec"].erase("nodeName");
  shared["spec"].erase("ephemeralContainers");
  if (shared.contains(kPin)) shared[kPin] = "";
  manifest::RewriteReferences(shared, Inverse(saved.versions));
  manifest::RewriteReferences(shared, Inverse(saved.names));
  saved.pod_template = DumpJson(shared);
  return saved;
}

Json SavedPod::Manifest(const kube::Key& set, const std::string& node) const {
  Json pod = ParseJson(pod_template).value_or(Json::object());
  MarkAsChild(pod, kube::kPods, set, node);
  manifest::RewriteReferences(pod, names);
  manifest::RewriteReferences(pod, versions);
  if (pod.contains(kPin)) pod[kPin] = node;
  Json& annotations = pod["metadata"]["annotations"];
  annotations.update({{kPodHash, hash}, {kRevision, revision}});
  if (!holds.empty()) annotations[marks::kHolds] = DumpJson(holds);
  return pod;
}

std::string SavedPod::Encode(std::string_view template_key) const {
  Json entry = {{"template", template_key},    {"holds", holds},  {"copied", copied},
                {"credential", credential},    {"hash", hash},    {"revision", revision},
                {"selector", selector_digest}, {"traits", traits}};
  Write(versions, "versions", entry);
  Write(names, "names", entry);
  if (update_time) entry["updatedMicros"] = absl::ToUnixMicros(*update_time);
  return DumpJson(entry);
}

std::optional<SavedPod> SavedPod::Decode(std::string_view text) {
  const Json entry = ParseJson(text).value_or(Json());
  if (StringAt(entry, "template").empty()) return std::nullopt;
  SavedPod saved{.pod_template = StringAt(entry, "template"),
                 .versions = Read(At(entry, "versions")),
                 .names = Read(At(entry, "names")),
                 .holds = AsStringMap(At(entry, "holds")),
                 .copied = BoolAt(entry, "copied") == true,
                 .credential = StringAt(entry, "credential"),
                 .hash = StringAt(entry, "hash"),
                 .revision = StringAt(entry, "revision"),
                 .traits = AsStringMap(At(entry, "traits")),
                 .selector_digest = StringAt(entry, "selector")};
  if (const auto micros = IntAt(entry, "updatedMicros")) {
    saved.update_time = absl::FromUnixMicros(*micros);
  }
  return saved;
}

}  // namespace lockstep::preview
