#include "cli/plan/predict.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "lib/base/marks.h"
#include "lib/preview/describe.h"

namespace lockstep::cli {
namespace {

namespace v1 = nodes::v1;
using enum v1::Action;
using v1::Report;

bool Has(const v1::Step& step, v1::Action action) {
  return std::ranges::count(step.actions(), action) > 0;
}

bool Has(const v1::Step& step, v1::Action action, const std::string& subject) {
  for (int i = 0; i < step.actions_size(); ++i) {
    if (step.actions(i) == action && step.subjects(i) == subject) return true;
  }
  return false;
}

// Pretends that whatever is under way, and needs no turn, has ended well.
void AssumeSuccess(v1::Instance& node) {
  const auto finish = [](v1::UserState& state) { state.set_ready(!state.has_trouble()); };
  if (node.has_user()) finish(*node.mutable_user());
  for (v1::Prerequisite& each : *node.mutable_prerequisites()) {
    if (each.has_state()) finish(*each.mutable_state());
  }
  if (node.pod().terminating() || node.pod().finished()) node.clear_pod();
  // A takeover's set is applied first, and a person then has the old controller let go.
  if (node.fit().rival().taken_over()) node.mutable_fit()->clear_rival();
  for (v1::ForeignPod& pod : *node.mutable_foreign_pods()) {
    if (pod.taken_over()) pod.clear_controller();
  }
  if ((node.orphaned() || node.awaits_node()) && !node.fit().node_uid().empty()) {
    node.clear_orphaned();
    node.clear_awaits_node();
    node.clear_other_machine();
  }
}

class Predictor {
 public:
  Predictor(const SetView& set_view, Purpose purpose, absl::Time now)
      : view_(set_view),
        inputs_(set_view.inputs()),
        set_(*inputs_.set),
        purpose_(purpose),
        now_(now) {
    plans_.Adopt(inputs_.state.record);
    *request_.mutable_set() = inputs_.SetStateAt(now);
    request_.add_instances();
  }

  absl::StatusOr<std::vector<Prediction>> Run(std::vector<preview::Children> nodes) {
    ASSIGN_OR_RETURN(preview::Assessments first, Assess(std::move(nodes)));
    std::vector<Prediction> predictions(first.nodes.size());
    std::vector<Prediction*> prepared;
    std::vector<preview::Children> again;
    for (size_t i = 0; Prediction& prediction : predictions) {
      prediction.assessment = std::move(first.nodes[i++]);
      prediction.report = prediction.assessment.step.report();
      ASSIGN_OR_RETURN(const v1::Step step, StepInTurn(prediction));
      const absl::StatusOr<bool> wrote = WritePrerequisites(step, prediction);
      if (!wrote.ok()) {
        prediction.Fail(wrote.status());
      } else if (*wrote) {
        prepared.push_back(&prediction);
        again.push_back(std::move(prediction.assessment.children));
      } else {
        Conclude(step, prediction);
      }
    }
    if (again.empty()) return predictions;
    ASSIGN_OR_RETURN(preview::Assessments second, Assess(std::move(again)));
    for (size_t i = 0; Prediction* prediction : prepared) {
      prediction->assessment = std::move(second.nodes[i++]);
      ASSIGN_OR_RETURN(const v1::Step step, StepInTurn(*prediction));
      Conclude(step, *prediction);
    }
    return predictions;
  }

 private:
  absl::StatusOr<preview::Assessments> Assess(std::vector<preview::Children> nodes) const {
    return preview::Assess(view_.deciders(), inputs_, plans_, std::move(nodes), {}, now_);
  }

  absl::StatusOr<v1::Step> Ask() const {
    ASSIGN_OR_RETURN(v1::PlanNodesResponse response, view_.deciders().plan_nodes(request_));
    return std::move(*response.mutable_steps(0));
  }

  // The node's step once it has a turn, its removal is admitted, and its drain has succeeded.
  absl::StatusOr<v1::Step> StepInTurn(Prediction& prediction) {
    const Report& now = prediction.assessment.step.report();
    if (now.settled() || now.phase() == Report::PHASE_ABSENT) return prediction.assessment.step;
    v1::Instance& node = *request_.mutable_instances(0);
    node = preview::DescribeNode(prediction.assessment, inputs_, plans_);
    AssumeSuccess(node);
    const std::string drained_for = node.drain().purpose();
    node.clear_drain();
    ASSIGN_OR_RETURN(v1::Step step, Ask());
    if (prediction.report.phase() != Report::PHASE_OUTDATED &&
        step.report().phase() == Report::PHASE_OUTDATED) {
      prediction.report = step.report();
    }
    *node.mutable_memory() = step.memory();
    node.set_has_turn(true);
    node.set_removal_admitted(true);
    ASSIGN_OR_RETURN(step, Ask());
    if (!Has(step, ACTION_START_DRAIN)) return step;
    prediction.drained = step.drain_purpose() != drained_for;
    node.mutable_drain()->set_purpose(step.drain_purpose());
    node.mutable_drain()->set_outcome(v1::DrainState::OUTCOME_SUCCEEDED);
    return Ask();
  }

  // Makes the node's users and nodeResources what they will be. False if they are that already.
  absl::StatusOr<bool> WritePrerequisites(const v1::Step& step, Prediction& prediction) const {
    const preview::Successor& successor = prediction.assessment.successor;
    preview::Children& children = prediction.assessment.children;
    bool wrote = false;
    for (const auto& [alias, spec] : successor.users) {
      const bool rotates = Has(step, ACTION_ROTATE_USER, alias);
      const bool is_written = purpose_ == Purpose::kRender || rotates ||
                              Has(step, ACTION_CREATE_USER, alias) ||
                              Has(step, ACTION_UPDATE_USER, alias);
      if (!is_written) {
        const auto live = children.users.find(alias);
        if (live == children.users.end()) continue;
        ASSIGN_OR_RETURN(const bool is_touched, view_.Touches(*live->second.object));
        if (!is_touched && !live->second.credential.empty()) continue;
      }
      RETURN_IF_ERROR(
          WithContext(WriteUser(alias, is_written ? &spec : nullptr, rotates, prediction),
                      alias.empty() ? "amqpUser" : "amqpUsers[" + alias + "]"));
      wrote = true;
    }
    if (Has(step, ACTION_APPLY_RESOURCES)) {
      const auto spec = successor.ResourcesSpec(set_, children.resources.get());
      auto resources =
          std::make_shared<view::ManifestSet>(NewChild(kube::kManifestSets, prediction));
      resources->spec = spec;
      children.resources = std::move(resources);
    }
    const bool is_making = purpose_ == Purpose::kRender ||
                           (children.resources != nullptr && !children.resources->ready);
    if (is_making) view_.MakeResources(successor);
    return wrote || is_making;
  }

  // A null `spec` leaves the one that it has.
  absl::Status WriteUser(const std::string& alias, const api::amqp_user::Spec* spec, bool rotates,
                         Prediction& prediction) const {
    std::map<std::string, preview::User>& users = prediction.assessment.children.users;
    const preview::User live = users.contains(alias) ? users[alias] : preview::User();
    const auto user =
        live.object == nullptr
            ? std::make_shared<view::AmqpUser>(NewChild(kube::kAmqpUsers, prediction, alias))
            : std::make_shared<view::AmqpUser>(*live.object);
    if (spec != nullptr) user->spec = *spec;
    ASSIGN_OR_RETURN(Credential credential, view_.CredentialOf(*user, live.object.get(), rotates));
    const bool is_new = credential.data["username"] != user->status.username ||
                        live.object->PublishedOn() != user->Server();
    prediction.user_issued |= is_new;
    prediction.user_retired |= is_new && !user->status.username.empty();
    prediction.user_changed |=
        !is_new && (user->spec != live.object->spec ||
                    credential.data["password"] != live.credential.Get("password"));

    user->conditions.clear();
    user->status.username = credential.data["username"];
    user->status.secret_name = credential.secret_name;
    if (rotates || live.object == nullptr) {
      user->status.issued_at = now_;
      StringMap marks = user->marks.Unpack();
      marks[preview::kSetRotate] = set_.Mark(marks::kRotate);
      user->marks = PackedMap(marks);
    }
    users[alias] = {user, PackedMap(credential.data)};
    return absl::OkStatus();
  }

  Json NewChild(const kube::Resource& resource, const Prediction& prediction,
                const std::string& alias = "") const {
    const std::string& node = prediction.assessment.children.node;
    Json child = preview::Parentage(set_, node, prediction.assessment.placement.fit().node_uid());
    preview::MarkAsChild(child, resource, set_.key, node, alias);
    return child;
  }

  bool AwaitsExpectedSource(const preview::Successor& successor) const {
    return std::ranges::any_of(successor.names, [&](const auto& entry) {
      const kube::Key key{set_.key.ns, entry.second};
      return absl::StrContains(successor.missing_source.message(), key.ToString() + " ") &&
             view_.IsExpected(key);
    });
  }

  static void RetireUnwantedUsers(Prediction& prediction) {
    for (const auto& [alias, user] : prediction.assessment.children.users) {
      const bool is_kept =
          user.object->IsRetained() && !prediction.assessment.placement.fit().revoked();
      const bool is_wanted = prediction.change != PodChange::kRemoved &&
                             prediction.assessment.successor.users.contains(alias);
      prediction.user_retired |= !is_kept && !is_wanted;
    }
  }

  void Conclude(const v1::Step& step, Prediction& prediction) const {
    const preview::Children& children = prediction.assessment.children;
    const preview::Successor& successor = prediction.assessment.successor;
    const Report& report = step.report();
    const Report::Phase phase = report.phase();
    const bool had_pod =
        children.pod != nullptr || children.saved || !children.foreign_pods.empty();
    const std::string& hash = StringAt(successor.pod, "metadata", "annotations", preview::kPodHash);
    const bool leaves = phase == Report::PHASE_LEAVING || phase == Report::PHASE_DEPARTING;
    if (phase == Report::PHASE_ABSENT) return;
    if (leaves && (Has(step, ACTION_DELETE_POD) || !prediction.assessment.placement.fit().held() ||
                   Has(step, ACTION_FORCE_DELETE_POD))) {
      prediction.change = PodChange::kRemoved;
    } else if (Has(step, ACTION_DELETE_POD) || Has(step, ACTION_DELETE_FOREIGN_POD)) {
      prediction.change = PodChange::kRestarted;
    } else if (Has(step, ACTION_CREATE_POD)) {
      const bool is_as_it_was = children.saved && children.saved->hash == hash;
      if (!is_as_it_was) prediction.change = had_pod ? PodChange::kRestarted : PodChange::kAdded;
    } else if (leaves || phase == Report::PHASE_SKIPPED) {
      if (!report.updated()) prediction.change = PodChange::kSkipped;
      prediction.waiting_for = report.waiting_for();
      return;
    } else if (successor.error.ok() && AwaitsExpectedSource(successor)) {
      prediction.change = had_pod ? PodChange::kRestarted : PodChange::kAdded;
      prediction.awaits_source = true;
    } else if (!successor.error.ok() || !successor.missing_source.ok()) {
      return prediction.Fail(successor.error.ok() ? successor.missing_source : successor.error);
    } else if (!report.updated()) {
      if (report.problem().severity() == v1::Problem::SEVERITY_STALLED) {
        return prediction.Fail(absl::FailedPreconditionError(report.problem().message()));
      }
      prediction.change = PodChange::kSkipped;
      prediction.waiting_for = report.waiting_for();
      return;
    }
    RetireUnwantedUsers(prediction);
  }

  const SetView& view_;
  const preview::Inputs& inputs_;
  const view::ConfiguredDaemonSet& set_;
  const Purpose purpose_;
  const absl::Time now_;
  preview::NodePlanCache plans_;
  // For one node at a time.
  v1::PlanNodesRequest request_;
};

}  // namespace

void Prediction::Fail(const absl::Status& why) {
  change = PodChange::kFailed;
  error = why;
  user_issued = user_changed = user_retired = drained = false;
}

absl::StatusOr<std::vector<Prediction>> Predict(const SetView& set_view,
                                                std::vector<preview::Children> nodes,
                                                Purpose purpose, absl::Time now) {
  return Predictor(set_view, purpose, now).Run(std::move(nodes));
}

}  // namespace lockstep::cli
