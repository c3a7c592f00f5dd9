#include "lib/preview/describe.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/marks.h"
#include "lib/base/time.h"
#include "lib/preview/rivals.h"
#include "lib/rpc/convert.h"
#include "lib/view/conditions.h"

namespace lockstep::preview {
namespace {

namespace v1 = nodes::v1;

v1::PodState Describe(const view::Pod& pod) {
  v1::PodState state;
  state.set_uid(pod.uid);
  state.set_hash(pod.Mark(kPodHash));
  state.set_revision(pod.Mark(kRevision));
  *state.mutable_create_time() = rpc::ToProto(pod.created);
  if (pod.ready_since) *state.mutable_ready_time() = rpc::ToProto(*pod.ready_since);
  state.set_terminating(pod.deleting);
  state.set_finished(pod.finished);
  state.set_trouble(pod.trouble);
  state.set_pending_reason(pod.pending_reason);
  state.set_set_restart(pod.Mark(kSetRestart));
  state.set_restart_asked(!pod.Mark(marks::kRestart).empty());
  state.set_evictable(!pod.labels.Get(kDrained).empty());
  if (pod.unready_since) *state.mutable_unready_time() = rpc::ToProto(*pod.unready_since);
  return state;
}

v1::SavedPod Describe(const SavedPod& saved, const Children& children) {
  v1::SavedPod state;
  state.set_hash(saved.hash);
  state.set_revision(saved.revision);
  state.mutable_traits()->insert(saved.traits.begin(), saved.traits.end());
  state.set_selector_digest(saved.selector_digest);
  const std::set<std::string> had = absl::StrSplit(saved.credential, ',', absl::SkipEmpty());
  const std::set<std::string> has = absl::StrSplit(children.PublishedSecrets(), ',');
  state.set_credential_differs(!children.users.empty() && !std::ranges::includes(has, had));
  if (saved.update_time) *state.mutable_update_time() = rpc::ToProto(*saved.update_time);
  state.set_restorable(children.restorable);
  return state;
}

// What an AMQPUser and a ManifestSet have in common. Its messages begin with `label`.
v1::UserState DescribeHealth(const view::Custom& object, std::string_view label) {
  const view::Health health = view::ReadHealth(object.conditions);
  const auto is = [&](view::Health::State state) {
    return object.IsObserved() && health.state == state;
  };
  const std::string message = absl::StrCat(label, ": ", health.message);
  v1::UserState state;
  state.set_terminating(object.deleting);
  state.set_ready(is(view::Health::State::kReady));
  state.set_stalled(is(view::Health::State::kStalled));
  if (state.stalled() || is(view::Health::State::kRetrying)) {
    state.mutable_trouble()->set_reason(health.reason);
    state.mutable_trouble()->set_message(message);
  } else if (!state.ready()) {
    state.set_progress_message(message);
  }
  if (object.deleting && object.IsObserved()) state.set_deletion_message(health.message);
  if (const auto updated = ParseTimestamp(object.Mark(kUpdatedAt))) {
    *state.mutable_update_time() = rpc::ToProto(*updated);
  }
  return state;
}

v1::UserState Describe(const view::AmqpUser& user) {
  v1::UserState state = DescribeHealth(user, "AMQPUser " + user.key.name);
  const std::string_view rotate = user.Mark(marks::kRotate);
  if (!rotate.empty() && user.status.rotated_for != rotate) state.set_ready(false);
  state.set_revoked(user.IsRevoked());
  if (user.status.issued_at) *state.mutable_issue_time() = rpc::ToProto(*user.status.issued_at);
  state.set_set_rotate(user.Mark(kSetRotate));
  return state;
}

v1::UserState Describe(const view::ManifestSet& resources) {
  v1::UserState state = DescribeHealth(resources, "nodeResources");
  if (state.trouble().reason() == "NotOwned") {
    absl::StrAppend(state.mutable_trouble()->mutable_message(),
                    ". Each node needs a metadata.name of its own");
  }
  // A claim for a local volume is bound only once a pod uses it.
  const auto need_not_wait = [](const api::manifest_set::Object& object) {
    return object.ready || (object.kind == manifest::kClaim && object.reason == "Progressing");
  };
  const auto& objects = resources.status.objects;
  const bool is_listed = resources.IsObserved() && !resources.deleting && !objects.empty();
  if (is_listed && !state.has_trouble() && std::ranges::all_of(objects, need_not_wait)) {
    state.set_ready(true);
  }
  return state;
}

v1::DrainState Describe(const Job& job, const NodePlanCache& plans) {
  v1::DrainState state;
  state.set_uid(job.uid);
  state.set_purpose(job.Mark(kDrainPurpose));
  state.set_outcome(job.outcome);
  *state.mutable_create_time() = rpc::ToProto(job.created);
  state.set_terminating(job.deleting);
  state.set_waived(plans.IsWaived(job.uid));
  return state;
}

v1::Prerequisite DescribeUser(const std::string& alias, const Assessment& node) {
  v1::Prerequisite user;
  user.set_kind(v1::Prerequisite::KIND_USER);
  user.set_alias(alias);
  const auto wanted = node.successor.users.find(alias);
  user.set_wanted(node.successor.error.ok() && wanted != node.successor.users.end());
  if (const auto live = node.children.users.find(alias); live != node.children.users.end()) {
    *user.mutable_state() = Describe(*live->second.object);
    user.set_differs(user.wanted() && live->second.object->spec != wanted->second);
  }
  return user;
}

v1::Prerequisite DescribeResources(const Assessment& node, const view::ConfiguredDaemonSet& set) {
  const Successor& successor = node.successor;
  v1::Prerequisite resources;
  resources.set_kind(v1::Prerequisite::KIND_RESOURCES);
  resources.set_wanted(successor.error.ok() && !successor.resources.empty());
  if (const view::ManifestSet* live = node.children.resources.get()) {
    *resources.mutable_state() = Describe(*live);
    resources.set_differs(resources.wanted() && live->spec != successor.ResourcesSpec(set, live));
    resources.set_has_leftovers(live->spec.resources.size() > successor.resources.size());
  }
  return resources;
}

void AddPrerequisites(const Assessment& node, const Inputs& inputs, v1::Instance& instance) {
  const auto add = [&](v1::Prerequisite each) {
    if (each.wanted() || each.has_state()) *instance.add_prerequisites() = std::move(each);
  };
  const v1::Prerequisite first = DescribeUser("", node);
  if (first.has_state()) *instance.mutable_user() = first.state();
  instance.mutable_successor()->set_wants_user(first.wanted());
  instance.mutable_successor()->set_user_differs(first.differs());
  std::set<std::string> aliases;
  for (const auto& [alias, user] : node.children.users) aliases.insert(alias);
  for (const auto& [alias, spec] : node.successor.users) aliases.insert(alias);
  aliases.erase("");
  for (const std::string& alias : aliases) add(DescribeUser(alias, node));
  for (const auto& [alias, user] : inputs.shared_users) {
    v1::Prerequisite shared;
    shared.set_kind(v1::Prerequisite::KIND_SHARED_USER);
    shared.set_alias(alias);
    shared.set_wanted(true);
    *shared.mutable_state() = DescribeHealth(*user.object, "AMQPUser " + user.object->key.name);
    add(std::move(shared));
  }
  add(DescribeResources(node, *inputs.set));
}

v1::Successor Describe(const Successor& successor, const Children& children) {
  v1::Successor state;
  if (!successor.error.ok()) {
    *state.mutable_error() = rpc::ToProto(successor.error);
    return state;
  }
  if (!successor.missing_source.ok()) {
    *state.mutable_missing_source() = rpc::ToProto(successor.missing_source);
  }
  state.set_pod_hash(StringAt(successor.pod, "metadata", "annotations", kPodHash));
  for (const WantedConfig& config : successor.configs) {
    if (config.manifest_to_create.empty()) continue;
    state.set_configs_missing(true);
    if (children.pod != nullptr &&
        std::ranges::count(children.pod->references,
                           manifest::Reference{config.resource->kind, config.name}) > 0) {
      state.set_configs_lost(true);
    }
  }
  return state;
}

}  // namespace

v1::Instance DescribeNode(const Assessment& node, const Inputs& inputs,
                          const NodePlanCache& plans) {
  const view::ConfiguredDaemonSet& set = *inputs.set;
  const Children& children = node.children;
  const std::string& node_uid = node.placement.fit().node_uid();
  v1::Instance instance = plans.Recall(children.node);
  *instance.mutable_fit() = node.placement.fit();
  if (children.pod != nullptr) *instance.mutable_pod() = Describe(*children.pod);
  if (children.drain != nullptr) *instance.mutable_drain() = Describe(*children.drain, plans);
  if (children.saved) *instance.mutable_saved_pod() = Describe(*children.saved, children);
  instance.set_has_configs(!children.configs.empty());
  for (const view::Marked* child : children.All()) {
    if (child->Mark(marks::kNodeUid) != node_uid) instance.set_other_machine(true);
    if (child->Mark(marks::kNodeUid).empty()) instance.set_awaits_node(true);
    if (child->controller_uid != set.uid) instance.set_orphaned(true);
    if (child->owned_by_node != WantsNodeAsOwner(set, node_uid))
      instance.set_node_owner_differs(true);
  }
  for (const auto& pod : children.foreign_pods) {
    v1::ForeignPod& foreign = *instance.add_foreign_pods();
    foreign.set_name(pod->key.name);
    *foreign.mutable_state() = Describe(*pod);
    foreign.set_controller(pod->controller);
    foreign.set_taken_over(TakesOver(set, pod->labels.Unpack()));
  }
  *instance.mutable_successor() = Describe(node.successor, children);
  AddPrerequisites(node, inputs, instance);
  return instance;
}

}  // namespace lockstep::preview
