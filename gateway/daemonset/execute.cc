#include "gateway/daemonset/execute.h"

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "gateway/daemonset/prove.h"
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

class StepExecutor {
 public:
  StepExecutor(const Batch& batch, const preview::Assessment& node,
               const preview::Node* planned_with)
      : batch_(batch),
        observer_(batch.observer),
        runtime_(observer_.runtime),
        set_(*batch.inputs.set),
        node_(node),
        children_(node.children),
        planned_with_(planned_with) {}

  absl::Status Do(v1::Action action) const {
    switch (action) {
      case v1::ACTION_CONFIRM_NODE:
        return ConfirmNode();
      case v1::ACTION_REPARENT:
        return Reparent();
      case v1::ACTION_CREATE_USER:
        return CreateUser();
      case v1::ACTION_UPDATE_USER:
      case v1::ACTION_ROTATE_USER:
        return UpdateUser(action == v1::ACTION_ROTATE_USER);
      case v1::ACTION_REVOKE_USER:
        return Patch(runtime_.amqp_users(), *children_.user, {{"spec", {{"revoked", true}}}});
      case v1::ACTION_DELETE_USER:
        return Delete(runtime_.amqp_users(), *children_.user);
      case v1::ACTION_CREATE_CONFIGS:
        return CreateConfigs();
      case v1::ACTION_COLLECT_CONFIGS:
        return DeleteUnused(node_.collectable).status();
      case v1::ACTION_DELETE_CONFIGS:
        return DeleteConfigs();
      case v1::ACTION_PROVE_POD:
        return ProvePod(batch_, node_);
      case v1::ACTION_CREATE_POD:
        return Create(runtime_.pods(), node_.successor.pod);
      case v1::ACTION_RESTORE_POD:
        return Create(runtime_.pods(), children_.saved->Manifest(set_.key, children_.node));
      case v1::ACTION_DELETE_POD:
        return Delete(runtime_.pods(), *children_.pod);
      case v1::ACTION_FORCE_DELETE_POD:
        return Delete(runtime_.pods(), *children_.pod, {.grace_seconds = 0});
      case v1::ACTION_START_DRAIN:
        return StartDrain();
      case v1::ACTION_DELETE_DRAIN:
        return Delete(observer_.jobs, *children_.drain);
      default:
        return absl::UnimplementedError("the nodes service is newer than this gateway");
    }
  }

 private:
  absl::Status ConfirmNode() const {
    ASSIGN_OR_RETURN(const auto live, observer_.nodes.Refresh({.name = children_.node}));
    if (preview::SameNode(live.get(), planned_with_)) return absl::OkStatus();
    return absl::AbortedError("the Node has changed");
  }

  absl::Status Reparent() const {
    // It is empty until the Node has joined.
    const std::string& node_uid = node_.placement.fit().node_uid();
    const Json patch = preview::Parentage(set_, node_uid);
    const auto reparent = [&](kube::Informer& cache, const view::Marked* child) {
      if (child == nullptr) return absl::OkStatus();
      const bool node_has_joined = child->Mark(marks::kNodeUid).empty() && !node_uid.empty();
      const bool is_done = child->controller_uid == set_.uid && !node_has_joined;
      return is_done ? absl::OkStatus() : Patch(cache, *child, patch);
    };
    RETURN_IF_ERROR(reparent(runtime_.amqp_users(), children_.user.get()));
    for (const preview::Version& version : children_.configs) {
      RETURN_IF_ERROR(reparent(observer_.CacheOf(*version.resource), version.config.get()));
    }
    RETURN_IF_ERROR(reparent(observer_.jobs, children_.drain.get()));
    return reparent(runtime_.pods(), children_.pod.get());
  }

  absl::Status CreateUser() const {
    // With its finalizer from the start, which saves its controller a write.
    Json user = {{"metadata", {{"finalizers", Json::array({marks::kFinalizer})}}},
                 {"spec", node_.successor.user_spec}};
    preview::MarkAsChild(user, kube::kAmqpUsers, set_.key, children_.node);
    user["metadata"]["annotations"][preview::kUpdatedAt] = PreciseNow();
    if (const std::string_view rotate = set_.Mark(marks::kRotate); !rotate.empty()) {
      user["metadata"]["annotations"][preview::kSetRotate] = rotate;
    }
    return Create(runtime_.amqp_users(), std::move(user));
  }

  absl::Status UpdateUser(bool rotate) const {
    const view::AmqpUser& user = *children_.user;
    Json patch = Json::array();
    const auto put = [&](const Json::json_pointer& path, const Json& value) {
      patch.push_back({{"op", "add"}, {"path", path.to_string()}, {"value", value}});
    };
    const Json::json_pointer metadata("/metadata");
    put(metadata / "resourceVersion", user.resource_version);
    put(Json::json_pointer("/spec"), node_.successor.user_spec);
    put(metadata / "annotations" / preview::kUpdatedAt, PreciseNow());
    if (rotate) {
      const std::string_view asked = set_.Mark(marks::kRotate);
      put(metadata / "annotations" / preview::kSetRotate, asked);
      put(metadata / "annotations" / marks::kRotate,
          ShortHash(absl::StrCat(asked, user.status.secret_name)));
    }
    return runtime_.amqp_users().Patch(user.key, patch).status();
  }

  absl::Status CreateConfigs() const {
    for (const preview::WantedConfig& config : node_.successor.configs) {
      if (config.manifest_to_create.empty()) continue;
      ASSIGN_OR_RETURN(Json manifest, ParseJson(config.manifest_to_create));
      RETURN_IF_ERROR(Create(observer_.CacheOf(*config.resource), std::move(manifest)));
    }
    return absl::OkStatus();
  }

  // Returns why one of them stays, or nothing if none does.
  absl::StatusOr<std::string> DeleteUnused(const std::vector<preview::Version>& versions) const {
    std::string kept;
    if (versions.empty()) return kept;
    RETURN_IF_ERROR(runtime_.pods().Refresh(preview::ChildKey(set_.key, children_.node)).status());
    for (const preview::Version& version : versions) {
      ASSIGN_OR_RETURN(std::string user, batch_.config_users.UserOf(version));
      if (const auto pod = observer_.UserOf(version)) user = "Pod/" + pod->key.name;
      if (!user.empty()) {
        kept = absl::StrCat(version.resource->kind, " ", version.config->key.name, " stays while ",
                            user, " uses it");
      } else if (!version.config->deleting) {
        RETURN_IF_ERROR(Delete(observer_.CacheOf(*version.resource), *version.config));
      }
    }
    return kept;
  }

  absl::Status DeleteConfigs() const {
    ASSIGN_OR_RETURN(const std::string kept, DeleteUnused(children_.configs));
    if (kept.empty()) return absl::OkStatus();
    return WithReason(absl::FailedPreconditionError(kept), "ConfigInUse");
  }

  // The garbage collector may have finished orphaning the children before the caches show it. One
  // child speaks for all.
  absl::Status ConfirmNotOrphaned() const {
    std::shared_ptr<const view::Marked> live;
    if (children_.pod != nullptr) {
      ASSIGN_OR_RETURN(live, runtime_.pods().Refresh(children_.pod->key));
    } else if (!children_.configs.empty()) {
      const preview::Version& version = children_.configs.front();
      ASSIGN_OR_RETURN(live, observer_.CacheOf(*version.resource).Refresh(version.config->key));
    }
    if (live != nullptr && live->controller_uid == set_.uid) return absl::OkStatus();
    return absl::AbortedError("the node's children have changed");
  }

  // The Job sees the configs and credential of the pod that it drains.
  absl::Status StartDrain() const {
    if (set_.deleting) RETURN_IF_ERROR(ConfirmNotOrphaned());
    ASSIGN_OR_RETURN(Json job, ParseJson(node_.step.drain_job()));
    std::map<manifest::Reference, std::string> names;
    for (const preview::Version& version : children_.configs) {
      std::string& name = names[version.PlainReference()];
      if (version.in_use || name.empty()) name = version.config->key.name;
    }
    preview::MarkAsChild(job, kube::kJobs, set_.key, children_.node);
    manifest::RewriteReferences(job, names);
    job["metadata"]["annotations"][preview::kDrainPurpose] = node_.step.drain_purpose();
    return Create(observer_.jobs, std::move(job));
  }

  // Names are deterministic, so finding our own object there means that an earlier try landed.
  template <typename T>
  absl::Status Create(kube::Cache<T>& cache, Json manifest) const {
    const kube::Key key = kube::Key::Of(manifest);
    std::shared_ptr<const T> existing = cache.Get(key);
    if (existing == nullptr) {
      manifest.merge_patch(preview::Parentage(set_, node_.placement.fit().node_uid()));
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

  absl::Status Delete(kube::Informer& cache, const view::Marked& child,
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
  Runtime& runtime_;
  const view::ConfiguredDaemonSet& set_;
  const preview::Assessment& node_;
  const preview::Children& children_;
  const preview::Node* planned_with_;
};

}  // namespace

v1::Failure ExecuteStep(const Batch& batch, const preview::Assessment& node,
                        const preview::Node* planned_with) {
  const StepExecutor executor(batch, node, planned_with);
  v1::Failure failure;
  for (const int action : node.step.actions()) {
    const absl::Status status = executor.Do(static_cast<v1::Action>(action));
    if (status.ok()) continue;
    failure.set_action(static_cast<v1::Action>(action));
    *failure.mutable_error() = rpc::ToProto(status);
    break;
  }
  return failure;
}

}  // namespace lockstep::gateway::daemonset
