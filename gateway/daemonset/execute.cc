#include "gateway/daemonset/execute.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gateway/daemonset/prove.h"
#include "gateway/daemonset/state.h"
#include "lib/api/patch.h"
#include "lib/base/crypto.h"
#include "lib/base/log.h"
#include "lib/base/marks.h"
#include "lib/manifest/references.h"
#include "lib/rpc/convert.h"

namespace lockstep::gateway::daemonset {
namespace {

namespace v1 = nodes::v1;

// With its fraction of a second, since it is compared with the start of a rollout.
std::string PreciseNow() {
  return absl::FormatTime(absl::RFC3339_full, absl::Now(), absl::UTCTimeZone());
}

// A JSON patch that gives a child AMQPUser or ManifestSet a new spec, unless it has changed.
Json SpecPatch(const view::Marked& child, const Json& spec, StringMap annotations = {}) {
  Json patch = Json::array();
  const auto put = [&](const Json::json_pointer& path, const Json& value) {
    patch.push_back({{"op", "add"}, {"path", path.to_string()}, {"value", value}});
  };
  const Json::json_pointer metadata("/metadata");
  put(metadata / "resourceVersion", child.resource_version);
  put(Json::json_pointer("/spec"), spec);
  annotations[preview::kUpdatedAt] = PreciseNow();
  for (const auto& [name, value] : annotations) put(metadata / "annotations" / name, value);
  return patch;
}

class StepExecutor {
 public:
  StepExecutor(const Batch& batch, const preview::Assessment& node,
               const preview::Node* planned_with)
      : batch_(batch),
        observer_(batch.observer),
        caches_(observer_.caches),
        set_(*batch.inputs.set),
        node_(node),
        children_(node.children),
        planned_with_(planned_with) {}

  // `subject` is as in Step.subjects.
  absl::Status Do(v1::Action action, const std::string& subject) {
    switch (action) {
      case v1::ACTION_CONFIRM_NODE: {
        ASSIGN_OR_RETURN(confirmed_node_,
                         ConfirmedGrounds::OfNode(observer_, children_.node, planned_with_));
        return absl::OkStatus();
      }
      case v1::ACTION_REPARENT:
        return Reparent();
      case v1::ACTION_CREATE_USER:
        return CreateUser(subject);
      case v1::ACTION_UPDATE_USER:
      case v1::ACTION_ROTATE_USER:
        return UpdateUser(subject, action == v1::ACTION_ROTATE_USER);
      case v1::ACTION_REVOKE_USER:
        return RevokeUser(User(subject));
      case v1::ACTION_DELETE_USER:
        return Delete(caches_.amqp_users, User(subject));
      case v1::ACTION_APPLY_RESOURCES:
      case v1::ACTION_PRUNE_RESOURCES:
        return ApplyResources(action == v1::ACTION_PRUNE_RESOURCES);
      case v1::ACTION_DELETE_RESOURCES:
        return Delete(caches_.manifest_sets, *children_.resources);
      case v1::ACTION_CREATE_CONFIGS:
        return CreateConfigs();
      case v1::ACTION_COLLECT_CONFIGS:
        return DeleteUnused(node_.collectable).status();
      case v1::ACTION_DELETE_CONFIGS:
        return DeleteConfigs();
      case v1::ACTION_PROVE_POD:
        return ProvePod(batch_, node_);
      case v1::ACTION_CREATE_POD:
        return CreatePod(node_.successor.pod);
      case v1::ACTION_RESTORE_POD:
        return RestorePod();
      case v1::ACTION_DELETE_POD:
        return DeletePod(*children_.pod, ConfirmGrounds());
      case v1::ACTION_FORCE_DELETE_POD:
        return DeletePod(*children_.pod, ConfirmGrounds(), {.grace_seconds = 0});
      case v1::ACTION_DELETE_FOREIGN_POD:
        return DeleteForeignPod(subject);
      case v1::ACTION_ALLOW_EVICTION:
        return LabelAsDrained("true");
      case v1::ACTION_REFUSE_EVICTION:
        return LabelAsDrained(nullptr);
      case v1::ACTION_START_DRAIN:
        return StartDrain();
      case v1::ACTION_DELETE_DRAIN:
        return Delete(caches_.jobs, *children_.drain);
      default:
        return absl::UnimplementedError("the nodes service is newer than this gateway");
    }
  }

 private:
  const view::AmqpUser& User(const std::string& alias) const {
    return *children_.users.at(alias).object;
  }

  Json Parentage() const {
    return preview::Parentage(set_, children_.node, node_.placement.fit().node_uid());
  }

  absl::Status Reparent() const {
    // It is empty until the Node has joined.
    const std::string& node_uid = node_.placement.fit().node_uid();
    const auto reparent = [&](kube::Informer& cache, const view::Marked* child) {
      if (child == nullptr) return absl::OkStatus();
      const bool node_has_joined = child->Mark(marks::kNodeUid).empty() && !node_uid.empty();
      const bool has_its_owners = child->controller_uid == set_.uid &&
                                  child->owned_by_node == preview::WantsNodeAsOwner(set_, node_uid);
      if (has_its_owners && !node_has_joined) return absl::OkStatus();
      return Patch(cache, *child, Parentage());
    };
    for (const auto& [alias, user] : children_.users) {
      RETURN_IF_ERROR(reparent(caches_.amqp_users, user.object.get()));
    }
    RETURN_IF_ERROR(reparent(caches_.manifest_sets, children_.resources.get()));
    for (const preview::Version& version : children_.configs) {
      RETURN_IF_ERROR(reparent(caches_.Of(*version.resource), version.config.get()));
    }
    RETURN_IF_ERROR(reparent(caches_.jobs, children_.drain.get()));
    return reparent(caches_.pods, children_.pod.get());
  }

  // A child of one of our own kinds has its finalizer from the start, which saves a write.
  Json NewChild(const kube::Resource& resource, Json spec, const std::string& alias = "") const {
    Json child = {{"metadata", {{"finalizers", Json::array({marks::kFinalizer})}}},
                  {"spec", std::move(spec)}};
    preview::MarkAsChild(child, resource, set_.key, children_.node, alias);
    child["metadata"]["annotations"][preview::kUpdatedAt] = PreciseNow();
    return child;
  }

  absl::Status CreateUser(const std::string& alias) const {
    Json user = NewChild(kube::kAmqpUsers, ToJson(node_.successor.users.at(alias)), alias);
    if (const std::string_view rotate = set_.Mark(marks::kRotate); !rotate.empty()) {
      user["metadata"]["annotations"][preview::kSetRotate] = rotate;
    }
    return Create(caches_.amqp_users, std::move(user));
  }

  absl::Status UpdateUser(const std::string& alias, bool rotate) const {
    const view::AmqpUser& user = User(alias);
    StringMap annotations;
    if (rotate) {
      const std::string_view asked = set_.Mark(marks::kRotate);
      annotations[preview::kSetRotate] = asked;
      annotations[marks::kRotate] = ShortHash(absl::StrCat(asked, user.status.secret_name));
    }
    const Json patch = SpecPatch(user, ToJson(node_.successor.users.at(alias)), annotations);
    return caches_.amqp_users.Patch(user.key, patch).status();
  }

  absl::Status RevokeUser(const view::AmqpUser& user) const {
    api::amqp_user::Spec spec = user.spec;
    spec.revoked = true;
    return Patch(caches_.amqp_users, user, api::PatchOfSpec(user.spec, spec));
  }

  absl::Status ApplyResources(bool prune) const {
    const view::ManifestSet* live = children_.resources.get();
    const Json spec = ToJson(node_.successor.ResourcesSpec(set_, prune ? nullptr : live));
    if (live == nullptr) return Create(caches_.manifest_sets, NewChild(kube::kManifestSets, spec));
    return caches_.manifest_sets.Patch(live->key, SpecPatch(*live, spec)).status();
  }

  absl::Status CreateConfigs() const {
    for (const preview::WantedConfig& config : node_.successor.configs) {
      if (config.manifest_to_create.empty()) continue;
      ASSIGN_OR_RETURN(Json manifest, ParseJson(config.manifest_to_create));
      RETURN_IF_ERROR(Create(caches_.Of(*config.resource), std::move(manifest)));
    }
    return absl::OkStatus();
  }

  absl::Status DeleteVersion(const UnusedVersion& unused) const {
    const preview::Version& version = unused.version();
    if (version.config->deleting) return absl::OkStatus();
    return Remove(caches_.Of(*version.resource), *version.config);
  }

  // Returns why one of them stays, or nothing if none does.
  absl::StatusOr<std::string> DeleteUnused(const std::vector<preview::Version>& versions) const {
    ASSIGN_OR_RETURN(const auto answers, batch_.config_users.Check(children_.node, versions));
    std::string kept;
    for (size_t i = 0; i < versions.size(); ++i) {
      if (const auto* unused = std::get_if<UnusedVersion>(&answers[i])) {
        RETURN_IF_ERROR(DeleteVersion(*unused));
      } else {
        kept = absl::StrCat(versions[i].resource->kind, " ", versions[i].config->key.name,
                            " stays while ", std::get<std::string>(answers[i]), " uses it");
      }
    }
    return kept;
  }

  absl::Status DeleteConfigs() const {
    ASSIGN_OR_RETURN(const std::string kept, DeleteUnused(children_.configs));
    if (kept.empty()) return absl::OkStatus();
    return WithReason(absl::FailedPreconditionError(kept), "ConfigInUse");
  }

  // These two annotations are outside the pod's hash, so that neither restarts a pod by coming.
  absl::Status CreatePod(Json pod) const {
    Json& annotations = pod["metadata"]["annotations"];
    annotations.emplace(view::kDaemonSetPod, "true");
    if (const std::string_view restart = set_.Mark(marks::kRestart); !restart.empty()) {
      annotations[preview::kSetRestart] = restart;
    }
    // On a pod it asks for a restart, so one that came from the template would do so for ever.
    annotations.erase(marks::kRestart);
    return Create(caches_.pods, std::move(pod));
  }

  absl::Status RestorePod() const {
    Json pod = children_.saved->Manifest(set_.key, children_.node);
    if (node_.step.drop_node_selector()) pod["spec"].erase("nodeSelector");
    return CreatePod(std::move(pod));
  }

  // A plan that depends on the Node has confirmed that already.
  absl::StatusOr<ConfirmedGrounds> ConfirmGrounds() const {
    if (confirmed_node_) return *confirmed_node_;
    if (children_.pod != nullptr && children_.pod->finished) {
      return ConfirmedGrounds::OfEndedPod(observer_, *children_.pod);
    }
    return ConfirmedGrounds::OfSet(observer_, set_, children_.node);
  }

  absl::Status DeletePod(const view::Pod& pod, const absl::StatusOr<ConfirmedGrounds>& grounds,
                         kube::DeleteOptions options = {}) const {
    RETURN_IF_ERROR(grounds.status());
    return Remove(caches_.pods, pod, std::move(options));
  }

  // A controller may have adopted it since, so it must be exactly as it was planned with.
  absl::Status DeleteForeignPod(const std::string& name) const {
    for (const auto& pod : children_.foreign_pods) {
      if (pod->key.name != name) continue;
      return DeletePod(*pod, ConfirmGrounds(), {.resource_version = pod->resource_version});
    }
    return absl::InternalError("the plan names a pod that the node does not have");
  }

  absl::Status LabelAsDrained(const Json& value) const {
    return Patch(caches_.pods, *children_.pod,
                 {{"metadata", {{"labels", {{preview::kDrained, value}}}}}});
  }

  // The garbage collector may have finished orphaning the children before the caches show it. One
  // child speaks for all.
  absl::Status ConfirmNotOrphaned() const {
    std::shared_ptr<const view::Marked> live;
    if (children_.pod != nullptr) {
      ASSIGN_OR_RETURN(live, caches_.pods.Refresh(children_.pod->key));
    } else if (!children_.configs.empty()) {
      const preview::Version& version = children_.configs.front();
      ASSIGN_OR_RETURN(live, caches_.Of(*version.resource).Refresh(version.config->key));
    }
    if (live != nullptr && live->controller_uid == set_.uid) return absl::OkStatus();
    return absl::AbortedError("the node's children have changed");
  }

  // The Job sees the configs and credential of the pod that it drains.
  absl::Status StartDrain() const {
    if (set_.deleting && !batch_.inputs.keeps_children) RETURN_IF_ERROR(ConfirmNotOrphaned());
    ASSIGN_OR_RETURN(Json job, ParseJson(node_.step.drain_job()));
    std::map<manifest::Reference, std::string> names;
    for (const preview::Version& version : children_.configs) {
      std::string& name = names[version.PlainReference()];
      if (version.in_use || name.empty()) name = version.config->key.name;
    }
    preview::MarkAsChild(job, kube::kJobs, set_.key, children_.node);
    manifest::RewriteReferences(job, names);
    job["metadata"]["annotations"][preview::kDrainPurpose] = node_.step.drain_purpose();
    return Create(caches_.jobs, std::move(job));
  }

  // Names are deterministic, so finding our own object there means that an earlier try landed.
  template <typename T>
  absl::Status Create(kube::Cache<T>& cache, Json manifest) const {
    const kube::Key key = kube::Key::Of(manifest);
    std::shared_ptr<const T> existing = cache.Get(key);
    if (existing == nullptr) {
      manifest.merge_patch(Parentage());
      const absl::StatusOr<std::shared_ptr<const T>> created = cache.Create(manifest);
      const absl::Status status =
          created.ok() ? preview::CheckMarksKept(manifest, **created) : created.status();
      if (!absl::IsAlreadyExists(status)) return Logged(status, "creating", cache, key);
      ASSIGN_OR_RETURN(existing, cache.Refresh(key));
    }
    if (existing != nullptr && existing->Owner(kube::kConfiguredDaemonSets) != set_.key) {
      return NameTaken(cache.resource(), key);
    }
    return absl::AbortedError(
        absl::StrCat(cache.resource().kind, " ", key.name, " already exists"));
  }

  absl::Status Patch(kube::Informer& cache, const view::Marked& child, Json patch) const {
    patch["metadata"]["resourceVersion"] = child.resource_version;
    return Logged(cache.PatchObject(child.key, patch).status(), "updating", cache, child.key);
  }

  // For the children whose deletion loses nothing that is in use: their own controllers see to
  // that.
  template <typename T>
    requires(!std::same_as<T, view::Pod> && !std::same_as<T, view::Config>)
  absl::Status Delete(kube::Cache<T>& cache, const T& child) const {
    return Remove(cache, child);
  }

  absl::Status Remove(kube::Informer& cache, const view::Marked& child,
                      kube::DeleteOptions options = {}) const {
    // The garbage collector may have orphaned it a moment ago.
    if (set_.deleting) options.resource_version = child.resource_version;
    return Logged(cache.Delete(child, options), "deleting", cache, child.key);
  }

  absl::Status Logged(const absl::Status& status, std::string_view verb,
                      const kube::Informer& cache, const kube::Key& key) const {
    if (status.ok()) {
      log::Info(
          verb,
          {{"kind", cache.resource().kind}, {"key", key.ToString()}, {"node", children_.node}});
    }
    return WithContext(status, absl::StrCat(verb, " ", cache.resource().kind, " ", key.name));
  }

  const Batch& batch_;
  const Observer& observer_;
  const preview::Caches& caches_;
  const view::ConfiguredDaemonSet& set_;
  const preview::Assessment& node_;
  const preview::Children& children_;
  const preview::Node* planned_with_;
  std::optional<ConfirmedGrounds> confirmed_node_;
};

}  // namespace

v1::Failure ExecuteStep(const Batch& batch, const preview::Assessment& node,
                        const preview::Node* planned_with) {
  StepExecutor executor(batch, node, planned_with);
  const v1::Step& step = node.step;
  v1::Failure failure;
  for (int i = 0; i < step.actions_size(); ++i) {
    // A nodes service that names no subjects knows of one user only, and would take a node's
    // further ones for absent.
    const absl::Status status =
        step.subjects_size() == step.actions_size()
            ? executor.Do(step.actions(i), step.subjects(i))
            : absl::UnavailableError("the nodes service is older than this gateway");
    if (status.ok()) continue;
    failure.set_action(step.actions(i));
    *failure.mutable_error() = rpc::ToProto(status);
    break;
  }
  return failure;
}

}  // namespace lockstep::gateway::daemonset
