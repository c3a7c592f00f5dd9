#include "lib/preview/children.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "lib/base/crypto.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/manifest/state.h"

namespace lockstep::preview {

Job::Job(const Json& manifest) : view::Marked(manifest) {
  using nodes::v1::DrainState;
  const Json& status = At(manifest, "status");
  if (manifest::IsTrue(status, "Complete")) outcome = DrainState::OUTCOME_SUCCEEDED;
  if (manifest::IsTrue(status, "Failed")) outcome = DrainState::OUTCOME_FAILED;
}

manifest::Reference Version::Reference() const { return {resource->kind, config->key.name}; }

manifest::Reference Version::PlainReference() const {
  return {resource->kind, std::string(config->Mark(marks::kVersionOf))};
}

std::vector<const view::Marked*> Children::All() const {
  std::vector<const view::Marked*> all = {pod.get(), resources.get(), drain.get()};
  std::erase(all, nullptr);
  for (const auto& [alias, user] : users) all.push_back(user.object.get());
  for (const Version& version : configs) all.push_back(version.config.get());
  return all;
}

std::string Children::PublishedSecrets() const {
  return absl::StrJoin(users, ",", [](std::string* text, const auto& user) {
    *text += user.second.object->status.secret_name;
  });
}

kube::Key ChildKey(const kube::Key& set, const std::string& node, const std::string& alias) {
  std::vector<std::string_view> parts = {set.name, node};
  if (!alias.empty()) parts.push_back(alias);
  // A pod's name is its host name, and a Job's goes into a label: no dots, at most 63 characters.
  const std::string stem = absl::StrReplaceAll(absl::AsciiStrToLower(absl::StrJoin(parts, "-")),
                                               {{".", "-"}, {"_", "-"}});
  return {set.ns, SuffixedName(stem, ShortHash(absl::StrJoin(parts, "/"), 8), 63)};
}

void MarkAsChild(Json& manifest, const kube::Resource& resource, const kube::Key& set,
                 const std::string& node, const std::string& alias) {
  manifest.merge_patch({{"apiVersion", resource.api_version},
                        {"kind", resource.kind},
                        {"metadata",
                         {{"namespace", set.ns},
                          {"name", ChildKey(set, node, alias).name},
                          {"generateName", nullptr},
                          {"labels", {{marks::kSet, set.name}}},
                          {"annotations",
                           {{marks::kOwner, view::OwnerMark(kube::kConfiguredDaemonSets, set.name)},
                            {marks::kNode, node}}}}}});
  if (!alias.empty()) manifest["metadata"]["annotations"][kAlias] = alias;
}

Json Parentage(const view::ConfiguredDaemonSet& set, const std::string& node,
               const std::string& node_uid) {
  Json owners = Json::array({view::ControllerReference(set)});
  if (WantsNodeAsOwner(set, node_uid)) {
    owners.push_back({{"apiVersion", kube::kNodes.api_version},
                      {"kind", kube::kNodes.kind},
                      {"name", node},
                      {"uid", node_uid}});
  }
  return {
      {"metadata", {{"ownerReferences", owners}, {"annotations", {{marks::kNodeUid, node_uid}}}}}};
}

absl::Status CheckMarksKept(const Json& sent, const view::Marked& stored) {
  const auto edited = [](std::string_view what) {
    return WithReason(
        absl::FailedPreconditionError(absl::StrCat("admission changed its ", what,
                                                   "; make the webhook or policy leave that")),
        "AdmissionEdited");
  };
  const view::Marked wanted(sent);
  if (stored.controller_uid != wanted.controller_uid) return edited("owner reference");
  for (const auto& [name, value] : wanted.marks.Unpack()) {
    if (stored.Mark(name) != value) return edited("annotation " + name);
  }
  return absl::OkStatus();
}

}  // namespace lockstep::preview
