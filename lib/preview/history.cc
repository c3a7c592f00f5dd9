#include "lib/preview/history.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"

namespace lockstep::preview {
namespace {

constexpr size_t kMostChanges = 50;
// The digest of nothing, which tells whether two revisions' digests have the same key.
constexpr const char* kKeyCheck = "key";

std::set<std::string> KeysOf(const Json& one, const Json& other) {
  std::set<std::string> keys;
  for (const Json* object : {&one, &other}) {
    for (const auto& [key, value] : object->items()) keys.insert(key);
  }
  return keys;
}

void AddChangedFields(const Json& before, const Json& after, const std::string& path,
                      std::vector<std::string>& changes) {
  if (before == after) return;
  if (before.is_object() && after.is_object()) {
    for (const std::string& key : KeysOf(before, after)) {
      AddChangedFields(At(before, key), At(after, key), absl::StrCat(path, ".", key), changes);
    }
  } else if (before.is_array() && after.is_array() && before.size() == after.size()) {
    for (size_t i = 0; i < after.size(); ++i) {
      const std::string& name = StringAt(after[i], "name");
      const std::string item = name.empty() ? absl::StrCat(i) : name;
      AddChangedFields(before[i], after[i], absl::StrCat(path, "[", item, "]"), changes);
    }
  } else {
    changes.push_back(path);
  }
}

}  // namespace

Revision Revision::Of(const Inputs& inputs, const Revision* last) {
  Revision revision{
      .id = inputs.revision, .spec = RevisedPart(*inputs.set), .digests = inputs.source_digests};
  revision.digests[kKeyCheck] = inputs.DigestOf(Json());
  for (const auto& [name, mark] :
       {std::pair{"rotation", marks::kRotate}, {"restart", marks::kRestart}}) {
    const std::string_view asked = inputs.set->Mark(mark);
    if (!asked.empty()) revision.digests[name] = inputs.DigestOf(asked);
  }
  if (last == nullptr) return revision;

  revision.number = last->number + 1;
  AddChangedFields(last->spec, revision.spec, "spec", revision.changes);
  const auto differs = [&](const std::string& name) {
    const auto had = last->digests.find(name);
    // A source that is new came with a change to the spec.
    if (had == last->digests.end()) return name.find('/') == std::string::npos;
    return had->second != revision.digests.at(name);
  };
  // After the state Secret was lost, nothing can be said of the sources.
  if (!differs(kKeyCheck)) {
    for (const auto& [name, digest] : revision.digests) {
      if (differs(name)) revision.changes.push_back(name);
    }
  }
  revision.changes.resize(std::min(revision.changes.size(), kMostChanges));
  return revision;
}

Revision Revision::FromManifest(const Json& manifest) {
  const kube::Object object(manifest);
  const Json& data = At(manifest, "data");
  return {.number = IntAt(manifest, "revision").value_or(0),
          .id = StringAt(data, "id"),
          .spec = At(data, "set"),
          .digests = AsStringMap(At(data, "digests")),
          .changes = AsStrings(At(data, "changes")),
          .key = object.key,
          .uid = object.uid,
          .created = object.created};
}

Json Revision::Manifest(const view::ConfiguredDaemonSet& set) const {
  // Under the key "spec", the template would be taken for one that pods can return to.
  return {{"apiVersion", kube::kControllerRevisions.api_version},
          {"kind", kube::kControllerRevisions.kind},
          {"metadata",
           {{"namespace", set.key.ns},
            {"name", absl::StrCat(set.key.name, "-lockstep-", number)},
            {"labels", {{marks::kSet, set.key.name}}},
            {"annotations",
             {{marks::kOwner, view::OwnerMark(kube::kConfiguredDaemonSets, set.key.name)}}},
            {"ownerReferences", Json::array({view::ControllerReference(set)})}}},
          {"revision", number},
          {"data", {{"id", id}, {"set", spec}, {"digests", digests}, {"changes", changes}}}};
}

absl::StatusOr<std::vector<Revision>> ReadHistory(const kube::Client& client,
                                                  const kube::Key& set) {
  const kube::ListOptions labelled{.ns = set.ns,
                                   .label_selector = absl::StrCat(marks::kSet, "=", set.name)};
  ASSIGN_OR_RETURN(const std::vector<Json> manifests,
                   client.List(kube::kControllerRevisions, labelled));
  std::vector<Revision> history;
  for (const Json& manifest : manifests) {
    if (view::Marked(manifest).Owner(kube::kConfiguredDaemonSets) != set) continue;
    history.push_back(Revision::FromManifest(manifest));
  }
  std::ranges::sort(history, {}, &Revision::number);
  return history;
}

}  // namespace lockstep::preview
