#include "lib/preview/ask.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lib/base/marks.h"
#include "lib/base/status.h"
#include "lib/base/time.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/convert.h"
#include "lib/view/conditions.h"

namespace lockstep::preview {
namespace {

namespace v1 = nodes::v1;

// The version before the current one stays, so that a revert finds it.
constexpr int kOldVersionsKept = 1;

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
  if (pod.unready_since) *state.mutable_unready_time() = rpc::ToProto(*pod.unready_since);
  return state;
}

v1::SavedPod Describe(const SavedPod& saved, const Children& children) {
  v1::SavedPod state;
  state.set_hash(saved.hash);
  state.set_revision(saved.revision);
  state.mutable_traits()->insert(saved.traits.begin(), saved.traits.end());
  state.set_selector_digest(saved.selector_digest);
  state.set_credential_differs(children.user != nullptr && !saved.credential.empty() &&
                               saved.credential != children.user->status.secret_name);
  if (saved.update_time) *state.mutable_update_time() = rpc::ToProto(*saved.update_time);
  state.set_restorable(children.restorable);
  return state;
}

v1::UserState Describe(const view::AmqpUser& user) {
  const api::amqp_user::Status& status = user.status;
  const view::Health health = view::ReadHealth(user.conditions);
  const std::string_view rotate = user.Mark(marks::kRotate);
  const bool seen = user.IsObserved();
  v1::UserState state;
  state.set_terminating(user.deleting);
  state.set_revoked(user.IsRevoked());
  state.set_ready(seen && health.state == view::Health::State::kReady &&
                  (rotate.empty() || status.rotated_for == rotate));
  state.set_stalled(seen && health.state == view::Health::State::kStalled);
  if (state.stalled() || (seen && health.state == view::Health::State::kRetrying)) {
    state.mutable_trouble()->set_reason(health.reason);
    state.mutable_trouble()->set_message(
        absl::StrCat("AMQPUser ", user.key.name, ": ", health.message));
  }
  if (status.issued_at) *state.mutable_issue_time() = rpc::ToProto(*status.issued_at);
  if (user.deleting && seen) state.set_deletion_message(health.message);
  state.set_set_rotate(user.Mark(kSetRotate));
  if (const auto updated = ParseTimestamp(user.Mark(kUpdatedAt))) {
    *state.mutable_update_time() = rpc::ToProto(*updated);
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

v1::Successor Describe(const Successor& successor, const Children& children) {
  v1::Successor state;
  if (!successor.error.ok()) {
    *state.mutable_error() = rpc::ToProto(successor.error);
    return state;
  }
  state.set_wants_user(!successor.user_spec.is_null());
  if (children.user != nullptr && state.wants_user()) {
    const api::amqp_user::Spec& live = children.user->spec;
    const auto wanted = api::Parse<api::amqp_user::Spec>(successor.user_spec);
    state.set_user_differs(live != wanted);
    state.set_server_differs(live.server_ref != wanted.server_ref);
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

v1::Instance Describe(const Assessment& node, const view::ConfiguredDaemonSet& set,
                      const NodePlanCache& plans) {
  const Children& children = node.children;
  v1::Instance instance = plans.Recall(children.node);
  *instance.mutable_fit() = node.placement.fit();
  if (children.pod != nullptr) *instance.mutable_pod() = Describe(*children.pod);
  if (children.user != nullptr) *instance.mutable_user() = Describe(*children.user);
  if (children.drain != nullptr) *instance.mutable_drain() = Describe(*children.drain, plans);
  if (children.saved) *instance.mutable_saved_pod() = Describe(*children.saved, children);
  instance.set_has_configs(!children.configs.empty());
  for (const view::Marked* child : children.All()) {
    if (child->Mark(marks::kNodeUid) != instance.fit().node_uid()) instance.set_other_machine(true);
    if (child->Mark(marks::kNodeUid).empty()) instance.set_awaits_node(true);
    if (child->controller_uid != set.uid) instance.set_orphaned(true);
  }
  *instance.mutable_successor() = Describe(node.successor, children);
  return instance;
}

naming::v1::VersionGroup DescribeVersions(const Assessment& node) {
  naming::v1::VersionGroup group;
  group.set_keep(kOldVersionsKept);
  for (const Version& version : node.children.configs) {
    naming::v1::StoredVersion& stored = *group.add_versions();
    stored.set_kind(version.resource->kind);
    stored.set_name(version.config->key.name);
    stored.set_version_of(version.config->Mark(marks::kVersionOf));
    *stored.mutable_create_time() = rpc::ToProto(version.config->created);
    stored.set_in_use(version.in_use);
    stored.set_current(std::ranges::any_of(node.successor.configs, [&](const WantedConfig& wanted) {
      return wanted.resource == version.resource && wanted.name == stored.name();
    }));
  }
  return group;
}

absl::Status FindCollectable(const Deciders& deciders, std::vector<Assessment>& nodes) {
  naming::v1::CollectVersionsRequest request;
  // There is no grace period, so no difference between our clock and the API server's may matter.
  *request.mutable_now() = rpc::ToProto(absl::Now() + absl::Hours(24));
  std::vector<Assessment*> asking;
  for (Assessment& node : nodes) {
    if (std::ranges::count(node.step.actions(), v1::ACTION_COLLECT_CONFIGS) > 0 &&
        node.children.configs.size() > node.successor.configs.size()) {
      *request.add_groups() = DescribeVersions(node);
      asking.push_back(&node);
    }
  }
  if (asking.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const auto response,
                   rpc::AnsweringAll(request.groups_size(),
                                     &naming::v1::CollectVersionsResponse::collections_size,
                                     deciders.collect_versions(request)));
  for (int i = 0; i < response.collections_size(); ++i) {
    for (const naming::v1::StoredVersion& removable : response.collections(i).removable()) {
      std::ranges::copy_if(asking[i]->children.configs, std::back_inserter(asking[i]->collectable),
                           [&](const Version& version) {
                             return version.resource->kind == removable.kind() &&
                                    version.config->key.name == removable.name();
                           });
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Assessments> Assess(const Deciders& deciders, const Inputs& inputs,
                                   const NodePlanCache& plans, std::vector<Children> nodes,
                                   const v1::Revision& revision, absl::Time now) {
  v1::PlaceNodesRequest place;
  *place.mutable_revision() = revision;
  place.set_spec(DumpJson(inputs.set->spec_json));
  place.mutable_sources()->Assign(inputs.sources.begin(), inputs.sources.end());
  for (const Children& children : nodes) place.add_nodes(children.node);
  ASSIGN_OR_RETURN(v1::PlaceNodesResponse placed,
                   rpc::AnsweringAll(place.nodes_size(), &v1::PlaceNodesResponse::placements_size,
                                     deciders.place_nodes(place)));
  std::vector<Successor> successors = RenderSuccessors(deciders, inputs, placed, nodes);

  Assessments result{.spec_error = rpc::FromProto(placed.error())};
  v1::PlanNodesRequest plan;
  *plan.mutable_set() = inputs.SetStateAt(now);
  for (int i = 0; i < place.nodes_size(); ++i) {
    result.nodes.push_back({.children = std::move(nodes[i]),
                            .placement = std::move(*placed.mutable_placements(i)),
                            .successor = std::move(successors[i])});
    *plan.add_instances() = Describe(result.nodes.back(), *inputs.set, plans);
  }
  ASSIGN_OR_RETURN(v1::PlanNodesResponse planned,
                   rpc::AnsweringAll(plan.instances_size(), &v1::PlanNodesResponse::steps_size,
                                     deciders.plan_nodes(plan)));
  for (int i = 0; i < planned.steps_size(); ++i) {
    result.nodes[i].step = std::move(*planned.mutable_steps(i));
  }
  RETURN_IF_ERROR(FindCollectable(deciders, result.nodes));
  return result;
}

}  // namespace lockstep::preview
