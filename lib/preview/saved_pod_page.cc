#include "lib/preview/saved_pod_page.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "lib/base/crypto.h"

namespace lockstep::preview {

std::string SavedPodPage::SecretName(const std::string& set, int number) {
  return absl::StrCat(set, "-lockstep-pods-", number);
}

SavedPodPage SavedPodPage::FromData(const StringMap& data) {
  SavedPodPage page;
  for (const auto& [node, encoded] : data) {
    std::optional<SavedPod> pod = SavedPod::Decode(encoded);
    const auto text = pod ? data.find(pod->pod_template) : data.end();
    if (text == data.end()) continue;
    pod->pod_template = text->second;
    page.Add(node, *pod);
  }
  return page;
}

StringMap SavedPodPage::Data() const {
  StringMap data;
  for (const auto& [node, entry] : entries_) data[node] = entry.encoded;
  for (const auto& [key, shared] : templates_) data[key] = shared.text;
  return data;
}

std::string SavedPodPage::Holds() const {
  std::map<std::string, std::set<std::string>> usernames;
  for (const auto& [node, entry] : entries_) {
    const SavedPod pod = *SavedPod::Decode(entry.encoded);
    for (const auto& [amqp_user, username] : pod.holds) usernames[amqp_user].insert(username);
  }
  return DumpJson(usernames);
}

std::vector<std::string> SavedPodPage::Nodes() const {
  std::vector<std::string> nodes;
  nodes.reserve(entries_.size());
  for (const auto& [node, entry] : entries_) nodes.push_back(node);
  return nodes;
}

std::optional<SavedPod> SavedPodPage::Get(const std::string& node) const {
  const auto entry = entries_.find(node);
  if (entry == entries_.end()) return std::nullopt;
  std::optional<SavedPod> pod = SavedPod::Decode(entry->second.encoded);
  pod->pod_template = templates_.at(entry->second.template_key).text;
  return pod;
}

bool SavedPodPage::Add(const std::string& node, const SavedPod& pod) {
  if (entries_.size() >= kMostNodes) return false;
  // No node's name has an underscore.
  const std::string key = "template_" + ShortHash(pod.pod_template, 16);
  Entry entry{.encoded = pod.Encode(key), .template_key = key};
  const size_t more =
      entry.encoded.size() + (templates_.contains(key) ? 0 : pod.pod_template.size());
  if (bytes_ + more > kMostBytes) return false;
  bytes_ += more;
  if (Template& shared = templates_[key]; shared.users++ == 0) shared.text = pod.pod_template;
  entries_[node] = std::move(entry);
  return true;
}

void SavedPodPage::Erase(const std::string& node) {
  const auto entry = entries_.extract(node);
  if (!entry) return;
  bytes_ -= entry.mapped().encoded.size();
  const auto shared = templates_.find(entry.mapped().template_key);
  if (--shared->second.users > 0) return;
  bytes_ -= shared->second.text.size();
  templates_.erase(shared);
}

}  // namespace lockstep::preview
