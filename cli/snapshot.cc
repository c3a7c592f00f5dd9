#include "cli/snapshot.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "lib/base/crypto.h"
#include "lib/base/marks.h"
#include "lib/base/parallel.h"
#include "lib/kube/error.h"
#include "lib/manifest/state.h"
#include "lib/preview/saved_pod_page.h"
#include "services/naming/naming.h"
#include "services/nodes/check_pod.h"
#include "services/nodes/plan_fleet.h"
#include "services/nodes/plan_node.h"

namespace lockstep::cli {
namespace {

// Reads an object into its cache. Null if it does not exist.
template <typename T>
absl::StatusOr<std::shared_ptr<const T>> Fetch(const kube::Client& client, kube::Cache<T>& cache,
                                               const kube::Key& key) {
  ASSIGN_OR_RETURN(Json object, client.Find(cache.resource(), key));
  if (!object.is_null()) cache.Add(std::move(object));
  return cache.Get(key);
}

}  // namespace

absl::Status Snapshot::ReadSurroundings(const view::ConfiguredDaemonSet& set) {
  for (const auto& user : set.spec.amqp_users) {
    if (!user.name.empty()) RETURN_IF_ERROR(ReadUser({set.key.ns, user.name}));
  }
  RETURN_IF_ERROR(ListIfAllowed(own_.daemon_sets, {.ns = set.key.ns}));
  return set.take_over ? ListIfAllowed(own_.stateful_sets, {.ns = set.key.ns}) : absl::OkStatus();
}

absl::Status Snapshot::ReadNode(const view::ConfiguredDaemonSet& set, const std::string& node,
                                const std::optional<preview::SavedPod>& saved) {
  const std::string& ns = set.key.ns;
  const kube::Key child = preview::ChildKey(set.key, node);
  RETURN_IF_ERROR(ListIfAllowed(own_.pods, {.ns = ns, .field_selector = "spec.nodeName=" + node}));
  ASSIGN_OR_RETURN(const auto pod, Fetch(client_, own_.pods, child));
  RETURN_IF_ERROR(Fetch(client_, own_.jobs, child).status());
  if (!set.spec.node_resources.empty())
    RETURN_IF_ERROR(Fetch(client_, own_.manifest_sets, child).status());
  RETURN_IF_ERROR(ReadUser(child));
  for (const auto& user : set.spec.amqp_users) {
    if (user.spec) RETURN_IF_ERROR(ReadUser(preview::ChildKey(set.key, node, user.as)));
  }

  std::vector<manifest::Reference> configs;
  if (pod != nullptr) configs = pod->references;
  if (saved) {
    for (const auto& [plain, name] : saved->versions) configs.push_back({plain.kind, name});
  }
  for (const manifest::Reference& config : configs) {
    if (config.kind == manifest::kClaim) continue;
    auto& cache = own_.caches.Of(preview::ConfigResource(config.kind));
    RETURN_IF_ERROR(Fetch(client_, cache, {ns, config.name}).status());
  }
  return absl::OkStatus();
}

absl::Status Snapshot::ReadUser(const kube::Key& key) {
  ASSIGN_OR_RETURN(const auto user, Fetch(client_, own_.amqp_users, key));
  if (user == nullptr || user->status.secret_name.empty()) return absl::OkStatus();
  return Fetch(client_, own_.secrets, {key.ns, user->status.secret_name}).status();
}

absl::Status Snapshot::ReadNamespace(const std::string& ns, bool keep_sources) {
  const kube::ListOptions all{.ns = ns};
  const kube::ListOptions children{.ns = ns, .label_selector = marks::kSet};
  const std::vector<std::function<absl::Status()>> lists = {
      [&] { return ListConfigs(kube::kSecrets, ns, keep_sources); },
      [&] { return List(own_.pods, all); },
      [&] { return List(own_.amqp_users, all); },
      [&] { return ListConfigs(kube::kConfigMaps, ns, keep_sources); },
      [&] { return List(own_.manifest_sets, children); },
      [&] { return List(own_.jobs, children); },
      [&] { return List(own_.daemon_sets, all); },
      [&] { return List(own_.stateful_sets, all); }};
  std::vector<absl::Status> results(lists.size());
  ParallelFor(lists.size(), lists.size(), [&](size_t i) { results[i] = lists[i](); });
  std::vector<std::string> missing;
  for (const absl::Status& result : results) {
    if (kube::MissingRight(result).empty()) RETURN_IF_ERROR(result);
    if (!result.ok()) missing.push_back(kube::MissingRight(result));
  }
  listed_namespace_ = ns;
  if (missing.empty()) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat("in the namespace ", ns,
                                                  ", this account lacks the rights to ",
                                                  absl::StrJoin(missing, ", ")));
}

absl::Status Snapshot::ListConfigs(const kube::Resource& resource, const std::string& ns,
                                   bool keep_sources) {
  const bool is_secret = resource.kind == kube::kSecrets.kind;
  kube::Cache<view::Config>& cache = own_.caches.Of(resource);
  const auto add = [&](Json item) {
    const kube::Key key = kube::Key::Of(item);
    if (is_secret && absl::StrContains(key.name, "-lockstep-pods-")) {
      pages_[key.name] = preview::SavedPodPage::FromData(*view::DecodeData(item));
    }
    const bool is_source = At(item, "metadata", "labels", marks::kSet).is_null();
    const auto data = keep_sources && is_source ? view::DecodeData(item) : nullptr;
    cache.Add(std::move(item));
    cache.Get(key)->data = data;
  };
  // Helm's records are large, and no set reads them.
  const kube::ListOptions options{.ns = ns,
                                  .field_selector = is_secret ? "type!=helm.sh/release.v1" : ""};
  return client_.Without(view::Config::kUnread).ForEach(resource, options, add).status();
}

std::map<std::string, const preview::SavedPodPage*> Snapshot::SavedPodsOf(
    const kube::Key& set) const {
  std::map<std::string, const preview::SavedPodPage*> by_node;
  for (int number = 0;; ++number) {
    const auto page = pages_.find(preview::SavedPodPage::SecretName(set.name, number));
    if (page == pages_.end()) return by_node;
    for (const std::string& node : page->second.Nodes()) by_node.emplace(node, &page->second);
  }
}

absl::Status Snapshot::List(kube::Informer& cache, const kube::ListOptions& options) const {
  return client_.Without(kube::Object::kUnread)
      .ForEach(cache.resource(), options, [&](Json item) { cache.Add(std::move(item)); })
      .status();
}

// The set's status names a foreign pod or controller too, so a reader can do without this right.
absl::Status Snapshot::ListIfAllowed(kube::Informer& cache,
                                     const kube::ListOptions& options) const {
  const absl::Status status = List(cache, options);
  return absl::IsPermissionDenied(status) ? absl::OkStatus() : status;
}

absl::StatusOr<const Json*> Snapshot::Find(const kube::Resource& resource,
                                           const kube::Key& key) const {
  const std::pair id(resource.kind, key);
  if (const absl::MutexLock lock(mu_); found_.contains(id)) return &found_.at(id);
  ASSIGN_OR_RETURN(Json object, client_.Without(kube::Object::kUnread).Find(resource, key));
  const absl::MutexLock lock(mu_);
  return &found_.emplace(id, std::move(object)).first->second;
}

absl::StatusOr<preview::Source> Snapshot::Read(const std::string& /*node*/,
                                               const kube::Resource& resource,
                                               const kube::Key& key) const {
  const auto listed = own_.caches.Of(resource).Get(key);
  if (key.ns == listed_namespace_) {
    if (listed == nullptr) return preview::SourceNotFound(resource, key);
    if (auto data = listed->data.load()) return preview::SourceOf(*listed, std::move(data));
  }
  ASSIGN_OR_RETURN(const Json* object, Find(resource, key));
  if (object->is_null()) return preview::SourceNotFound(resource, key);
  auto data = view::DecodeData(*object);
  if (listed != nullptr) listed->data = data;
  return preview::SourceOf(view::Marked(*object), std::move(data));
}

absl::StatusOr<bool> Snapshot::Exists(const std::string& /*node*/, const kube::Resource& resource,
                                      const kube::Key& key) const {
  if (key.ns == listed_namespace_ && resource.kind != kube::kClaims.kind) {
    return own_.caches.Of(resource).Get(key) != nullptr;
  }
  ASSIGN_OR_RETURN(const Json* object, Find(resource, key));
  return !object->is_null() && !manifest::IsDeleting(*object);
}

absl::StatusOr<bool> Snapshot::IsNamespaced(const std::string& api_version,
                                            const std::string& kind) const {
  ASSIGN_OR_RETURN(const kube::Resource resource, discovery_.Find(api_version, kind));
  return resource.namespaced;
}

absl::StatusOr<preview::State> ReadState(const kube::Client& client, const kube::Key& set) {
  ASSIGN_OR_RETURN(const Json stored, client.Find(kube::kSecrets, preview::State::KeyFor(set)));
  const absl::StatusOr<preview::State> state = preview::State::FromData(*view::DecodeData(stored));
  if (state.ok()) return *state;
  return preview::State{.naming_key = Secret(RandomBytes(32)),
                        .error = stored.is_null() ? absl::OkStatus() : state.status()};
}

absl::StatusOr<std::optional<preview::SavedPod>> ReadSavedPod(const kube::Client& client,
                                                              const kube::Key& set,
                                                              const std::string& node) {
  for (int number = 0;; ++number) {
    const kube::Key key{set.ns, preview::SavedPodPage::SecretName(set.name, number)};
    ASSIGN_OR_RETURN(const Json secret, client.Find(kube::kSecrets, key));
    auto saved = preview::SavedPodPage::FromData(*view::DecodeData(secret)).Get(node);
    if (saved || secret.is_null()) return saved;
  }
}

preview::Deciders LocalDeciders(std::function<nodes::NodePtr(const std::string&)> find_node) {
  return {.place_nodes =
              [find_node = std::move(find_node)](const nodes::v1::PlaceNodesRequest& request) {
                std::vector<nodes::NodePtr> found;
                std::ranges::transform(request.nodes(), std::back_inserter(found), find_node);
                return nodes::PlaceNodes(request, found);
              },
          .plan_nodes = nodes::PlanNodes,
          .check_pod = nodes::CheckPod,
          .plan_fleet = nodes::PlanFleet,
          .render = [](const auto& request) { return naming::Render(request); },
          .name_versions = naming::NameVersions,
          .collect_versions = naming::CollectVersions};
}

}  // namespace lockstep::cli
