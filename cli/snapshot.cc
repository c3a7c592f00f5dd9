#include "cli/snapshot.h"

#include "lib/base/crypto.h"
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

// The set's status names a foreign pod or controller too, so a reader can do without this right.
absl::Status Snapshot::ListIfAllowed(kube::Informer& cache,
                                     const kube::ListOptions& options) const {
  const absl::Status status =
      client_.ForEach(cache.resource(), options, [&](Json item) { cache.Add(std::move(item)); })
          .status();
  return absl::IsPermissionDenied(status) ? absl::OkStatus() : status;
}

absl::StatusOr<preview::Source> Snapshot::Read(const std::string& /*node*/,
                                               const kube::Resource& resource,
                                               const kube::Key& key) const {
  ASSIGN_OR_RETURN(const Json object, client_.Find(resource, key));
  if (object.is_null()) return preview::SourceNotFound(resource, key);
  return preview::SourceOf(view::Marked(object), view::DecodeData(object));
}

absl::StatusOr<bool> Snapshot::Exists(const std::string& /*node*/, const kube::Resource& resource,
                                      const kube::Key& key) const {
  ASSIGN_OR_RETURN(const Json object, client_.Find(resource, key));
  return !object.is_null() && !manifest::IsDeleting(object);
}

absl::StatusOr<bool> Snapshot::IsNamespaced(const std::string& api_version,
                                            const std::string& kind) const {
  ASSIGN_OR_RETURN(const kube::Resource resource, discovery_.Find(api_version, kind));
  return resource.namespaced;
}

absl::StatusOr<preview::State> ReadState(const kube::Client& client, const kube::Key& set) {
  ASSIGN_OR_RETURN(const Json stored, client.Find(kube::kSecrets, preview::State::KeyFor(set)));
  return preview::State::FromData(*view::DecodeData(stored))
      .value_or(preview::State{.naming_key = Secret(RandomBytes(32))});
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
