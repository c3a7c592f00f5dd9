#include "services/nodes/plan_node.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/base/time.h"
#include "lib/rpc/convert.h"
#include "lib/rpc/load.h"
#include "services/nodes/policy.h"
#include "services/nodes/templates.h"

namespace lockstep::nodes {
namespace {

using enum v1::Action;
using rpc::FromProto;
using v1::DrainState;
using v1::Problem;
using v1::Report;

// As a Deployment's progress deadline.
constexpr absl::Duration kLongestStart = absl::Minutes(10);
// A kubelet may reject a pod for ever, so replacing those that end has to slow down.
constexpr absl::Duration kFirstPodRetry = absl::Seconds(1);
constexpr absl::Duration kLongestPodRetry = absl::Minutes(15);

// Works out one Step. It only appends to `step_`, and reads nothing but its arguments.
class NodePlanner {
 public:
  NodePlanner(const Policy& policy, const v1::SetState& set, const v1::Instance& instance)
      : policy_(policy),
        set_(set),
        now_(FromProto(set.now())),
        node_(instance),
        fit_(instance.fit()),
        pod_(instance.pod()),
        user_(instance.user()),
        successor_(instance.successor()) {}

  v1::Step Plan() && {
    report_.set_node(node_.node());
    report_.set_domain(fit_.domain());
    *step_.mutable_memory() = node_.memory();
    Decide();
    ReportFailure();
    step_.mutable_memory()->set_was_unavailable(!report_.available());
    report_.set_settled(report_.phase() == Report::PHASE_CURRENT && report_.updated() &&
                        report_.available() && !report_.has_problem() &&
                        report_.waiting_for().empty());
    return std::move(step_);
  }

 private:
  void Decide() {
    const bool has_children =
        node_.has_pod() || node_.has_user() || node_.has_configs() || node_.has_drain();
    const bool gone = fit_.node_uid().empty() || node_.other_machine();
    if (!has_children && (!fit_.may_start() || set_.deleting())) {
      step_.clear_memory();
      return report_.set_phase(Report::PHASE_ABSENT);
    }
    ObservePod();
    if (node_.orphaned() && !fit_.node_uid().empty() && !set_.deleting()) {
      // A restore gives every Node a new UID too, which must not pass for a new machine.
      report_.set_phase(Report::PHASE_BLOCKED);
      return Do(ACTION_REPARENT);
    }
    if (gone || fit_.revoked() || set_.deleting()) return Depart(gone);
    if (!fit_.may_keep()) return Leave();
    if (!fit_.may_start() || fit_.has_down_time()) return Skip();
    Serve();
  }

  // ---- Tearing down ----

  void Depart(bool gone) {
    report_.set_phase(Report::PHASE_DEPARTING);
    if (gone) return TearDown(ACTION_FORCE_DELETE_POD);
    if (fit_.revoked()) {
      if (node_.has_user() && !user_.revoked()) Do(ACTION_REVOKE_USER);
    } else if (!DrainedForRemoval()) {
      return;
    }
    TearDown(ACTION_DELETE_POD);
  }

  void Leave() {
    report_.set_phase(Report::PHASE_LEAVING);
    if (!node_.removal_admitted()) return WaitFor("admission of its removal under removalLimit");
    if (DrainedForRemoval()) TearDown(ACTION_DELETE_POD);
  }

  bool DrainedForRemoval() {
    const bool has_served = node_.has_pod() || node_.has_configs();
    return !policy_.drain_before_removal || !has_served || Drained("Removal");
  }

  // The drain Job goes last, since it is the record that the drain is done.
  void TearDown(v1::Action delete_pod) {
    std::optional<v1::Action> next;
    if (node_.has_pod()) {
      if (!pod_.terminating() || delete_pod == ACTION_FORCE_DELETE_POD) next = delete_pod;
      WaitFor("its pod to end");
      if (fit_.has_down_time() && !next) {
        Raise(Problem::SEVERITY_RETRYING, "NodeDown",
              "its pod cannot end while the node is down; bring it back or delete the Node");
      }
    } else if (node_.has_user()) {
      if (!user_.terminating()) next = ACTION_DELETE_USER;
      WaitForUser("its broker user to be removed");
    } else if (node_.has_configs()) {
      next = ACTION_DELETE_CONFIGS;
    } else if (!node_.drain().terminating()) {
      next = ACTION_DELETE_DRAIN;
    }
    if (next) Disrupt(*next);
  }

  // Moves the drain for `purpose` along, and says whether it is over.
  bool Drained(const std::string& purpose) {
    const DrainState& drain = node_.drain();
    if (!node_.has_drain()) {
      StartDrain(purpose);
    } else if (drain.terminating() || drain.purpose() != purpose) {
      DropDrain();
    } else if (drain.outcome() == DrainState::OUTCOME_SUCCEEDED || drain.waived()) {
      return true;
    } else if (drain.outcome() == DrainState::OUTCOME_FAILED ||
               HasCome(FromProto(drain.create_time()) + policy_.drain_timeout)) {
      report_.set_failed_drain(drain.uid());
      Raise(Problem::SEVERITY_STALLED, "DrainFailed",
            absl::StrCat("its drain Job ",
                         drain.outcome() == DrainState::OUTCOME_FAILED ? "failed" : "timed out",
                         "; delete the Job to run it again, or approve going on without it"));
      WaitFor("approval, since its drain did not succeed");
      return false;
    }
    WaitFor("its drain Job");
    return false;
  }

  void StartDrain(const std::string& purpose) {
    const absl::StatusOr<Json> job =
        DrainJob(policy_.drain_job_template, node_.node(), policy_.drain_timeout);
    if (!job.ok()) return Raise(rpc::ToProto(WithReason(job.status(), kInvalidSpec)));
    step_.set_drain_purpose(purpose);
    step_.set_drain_job(DumpJson(*job));
    Disrupt(ACTION_START_DRAIN);
  }

  void DropDrain() {
    if (node_.has_drain() && !node_.drain().terminating()) Do(ACTION_DELETE_DRAIN);
  }

  // ---- Keeping and building ----

  bool PodRuns() const { return node_.has_pod() && !pod_.terminating() && !pod_.finished(); }

  void ObservePod() {
    report_.set_at_revision(!PodRuns() || pod_.revision() == set_.revision());
    report_.set_updated(PodRuns() && pod_.hash() == successor_.pod_hash() && !UserOutdated());
    if (PodRuns() && pod_.has_ready_time()) {
      *report_.mutable_ready_time() = pod_.ready_time();
      report_.set_available(policy_.min_ready == absl::ZeroDuration() ||
                            HasCome(FromProto(pod_.ready_time()) + policy_.min_ready));
      if (report_.available()) step_.clear_memory();
      step_.mutable_memory()->set_ready_pod_uid(pod_.uid());
    } else if (node_.has_pod() && !pod_.terminating()) {
      report_.set_failing(!pod_.trouble().empty() || pod_.uid() == node_.memory().ready_pod_uid() ||
                          node_.memory().failed_pods() > 0 ||
                          HasCome(FromProto(pod_.create_time()) + kLongestStart));
    } else {
      report_.set_failing(node_.memory().failed_pods() > 0);
    }
  }

  // The node keeps what it has, since a successor could not start there.
  void Skip() {
    report_.set_phase(Report::PHASE_SKIPPED);
    report_.set_at_revision(PodRuns() && report_.at_revision());
    if (successor_.configs_lost()) Do(ACTION_CREATE_CONFIGS);
    if (!fit_.has_down_time()) {
      WaitFor("the taint to go");
      if (PodRuns()) *report_.mutable_blame_time() = pod_.create_time();
      if (report_.updated() && report_.available()) return;
      return Raise(Problem::SEVERITY_NOTICE, "NodeTainted", "skipped, since " + fit_.why_not());
    }
    if (PodRuns() && FromProto(pod_.create_time()) <= FromProto(fit_.down_time())) {
      *report_.mutable_blame_time() = fit_.down_time();
      report_.set_failing(true);
    }
    WaitFor("the node to come back");
    Raise(Problem::SEVERITY_NOTICE, "NodeDown", "skipped, since the node is not Ready");
  }

  void Serve() {
    report_.set_phase(Report::PHASE_CURRENT);
    report_.set_drained(node_.has_drain() && node_.drain().purpose() == UpdatePurpose());
    if (successor_.has_error()) {
      Block(successor_.error());
    } else if (PodRuns()) {
      if (successor_.configs_lost()) Do(ACTION_CREATE_CONFIGS);
      Maintain();
    } else {
      Build();
    }
    if (report_.failing() && !report_.has_problem()) {
      Raise(
          Problem::SEVERITY_RETRYING, "PodFailing",
          absl::StrCat("its pod is not Ready", pod_.trouble().empty() ? "" : ": ", pod_.trouble()));
    }
  }

  void Block(const common::v1::Error& error) {
    report_.set_phase(Report::PHASE_BLOCKED);
    report_.set_never_started(!node_.has_pod() && !node_.has_configs());
    WaitFor("its problem to be solved");
    Raise(error);
  }

  bool UserMustGo() const {
    return node_.has_user() &&
           (user_.terminating() || !successor_.wants_user() || successor_.server_differs());
  }

  bool RotationDue() {
    if (!set_.rotate().empty() && set_.rotate() != user_.set_rotate()) return true;
    return user_.ready() && HasCome(FromProto(user_.issue_time()) + policy_.rotate_every);
  }

  bool UserOutdated() {
    return node_.has_user() && successor_.wants_user() &&
           (UserMustGo() || successor_.user_differs() || RotationDue());
  }

  // Moves the user toward the wanted one, and says whether it is there.
  bool UserSettled() {
    if (!successor_.wants_user()) return true;
    if (!node_.has_user()) {
      Do(ACTION_CREATE_USER);
    } else if (UserOutdated()) {
      Do(RotationDue() ? ACTION_ROTATE_USER : ACTION_UPDATE_USER);
    } else if (user_.ready() && !successor_.pod_hash().empty()) {
      return true;
    }
    WaitForUser("its broker user to be proven");
    return false;
  }

  // No pod runs, so nothing here needs a turn.
  void Build() {
    if (node_.has_pod()) return ClearEndedPod();
    DropDrain();
    if (UserMustGo()) {
      if (!user_.terminating()) Do(ACTION_DELETE_USER);
      return WaitForUser("its old broker user to be removed");
    }
    if (!UserSettled()) return report_.set_never_started(user_.stalled() && !node_.has_configs());
    if (successor_.configs_missing()) Do(ACTION_CREATE_CONFIGS);
    Do(ACTION_CREATE_POD);
  }

  void ClearEndedPod() {
    if (pod_.terminating()) return WaitFor("its old pod to end");
    v1::NodeMemory& memory = *step_.mutable_memory();
    if (memory.failed_pod_uid() != pod_.uid()) {
      memory.set_failed_pod_uid(pod_.uid());
      memory.set_failed_pods(std::clamp(memory.failed_pods(), 0, 1'000'000) + 1);
      *memory.mutable_failed_pod_time() = set_.now();
    }
    const absl::Duration backoff =
        ExponentialDelay(memory.failed_pods(), kFirstPodRetry, kLongestPodRetry);
    const bool has_fix = !successor_.pod_hash().empty() && pod_.hash() != successor_.pod_hash();
    if (has_fix || HasCome(FromProto(memory.failed_pod_time()) + backoff)) {
      return Do(ACTION_DELETE_POD);
    }
    WaitFor("the backoff after its pod ended");
  }

  void Maintain() {
    const bool pod_outdated =
        !successor_.pod_hash().empty() && pod_.hash() != successor_.pod_hash();
    if (UserOutdated()) return Update();
    if (!UserSettled()) {
      // A turn lasts while a new credential is being proven, or every node would start at once.
      if (HasTurn() && !user_.stalled()) return TakeTurn();
      if (pod_outdated) report_.set_phase(Report::PHASE_BLOCKED);
      return;
    }
    if (pod_outdated) return Update();
    // One that the pod does not refer to.
    if (successor_.configs_missing() && !successor_.configs_lost()) Do(ACTION_CREATE_CONFIGS);
    DropDrain();
    report_.set_drained(false);
    if (UserMustGo() && !user_.terminating()) Do(ACTION_DELETE_USER);
    if (!report_.available()) return WaitFor("its pod to be available");
    if (node_.has_configs()) Do(ACTION_COLLECT_CONFIGS);
  }

  // A turn that was free because the pod was unavailable lapses when the pod recovers.
  bool HasTurn() const {
    return node_.has_turn() && !(node_.memory().was_unavailable() && report_.available());
  }

  void TakeTurn() {
    report_.set_phase(Report::PHASE_OUTDATED);
    report_.set_has_turn(HasTurn());
  }

  void Update() {
    const v1::Action failed = node_.failure().action();
    if (failed == ACTION_PROVE_POD || failed == ACTION_CREATE_CONFIGS) {
      // It gives up its turn, so that it holds up no other node, until the proof succeeds.
      if (Prove()) return Block(node_.failure().error());
    }
    TakeTurn();
    if (!HasTurn()) {
      return WaitFor(policy_.on_delete ? "its pod to be deleted, under OnDelete"
                                       : "its turn in the rollout");
    }
    // A user that must go cannot have a successor until this pod has let go of it.
    if (!(UserMustGo() && successor_.wants_user())) {
      if (!UserSettled()) return;
      Prove();
    }
    if (!policy_.drain_before_update || Drained(UpdatePurpose())) Disrupt(ACTION_DELETE_POD);
  }

  // False if there is nothing to prove yet.
  bool Prove() {
    if (successor_.pod_hash().empty()) return false;
    Do(ACTION_PROVE_POD);
    if (successor_.configs_missing() && !successor_.configs_lost()) Do(ACTION_CREATE_CONFIGS);
    return true;
  }

  std::string UpdatePurpose() const { return "Update/" + pod_.uid(); }

  // ---- Writing the step ----

  void Do(v1::Action action) { step_.add_actions(action); }
  void WaitFor(std::string_view what) { report_.set_waiting_for(what); }

  // The inventory may be behind the spec, so an action that depends on the Node confirms it first.
  void Disrupt(v1::Action action) {
    if (!fit_.revoked() && !set_.deleting()) Do(ACTION_CONFIRM_NODE);
    Do(action);
  }

  void WaitForUser(std::string_view what) {
    WaitFor(user_.deletion_message().empty()
                ? std::string(what)
                : absl::StrCat(what, " (", user_.deletion_message(), ")"));
    if (user_.has_trouble()) {
      Raise(user_.stalled() ? Problem::SEVERITY_STALLED : Problem::SEVERITY_RETRYING,
            user_.trouble().reason(), user_.trouble().message());
    }
  }

  // If `time` is still to come, also asks to plan again then.
  bool HasCome(absl::Time time) {
    if (time <= now_) return true;
    if (time != absl::InfiniteFuture() &&
        (!step_.has_recheck_time() || time < FromProto(step_.recheck_time()))) {
      *step_.mutable_recheck_time() = rpc::ToProto(time);
    }
    return false;
  }

  void Raise(Problem::Severity severity, std::string_view reason, std::string_view message) {
    Problem& problem = *report_.mutable_problem();
    problem.set_node(node_.node());
    problem.set_severity(severity);
    problem.set_reason(reason.empty() ? "Error" : reason);
    problem.set_message(message);
  }

  void Raise(const common::v1::Error& error) {
    const bool permanent = absl::IsInvalidArgument(FromProto(error));
    Raise(permanent ? Problem::SEVERITY_STALLED : Problem::SEVERITY_RETRYING, error.reason(),
          error.message());
  }

  // A failure is a problem for as long as the plan still holds the action that failed.
  void ReportFailure() {
    if (std::ranges::count(step_.actions(), node_.failure().action()) > 0) {
      Raise(node_.failure().error());
    }
  }

  const Policy& policy_;
  const v1::SetState& set_;
  const absl::Time now_;
  const v1::Instance& node_;
  const v1::Fit& fit_;
  const v1::PodState& pod_;
  const v1::UserState& user_;
  const v1::Successor& successor_;
  v1::Step step_;
  Report& report_ = *step_.mutable_report();
};

}  // namespace

absl::StatusOr<v1::PlanNodesResponse> PlanNodes(const v1::PlanNodesRequest& request) {
  ASSIGN_OR_RETURN(const Policy policy, Policy::Of(request.set()));
  v1::PlanNodesResponse response;
  for (const v1::Instance& instance : request.instances()) {
    const v1::Step& step = *response.add_steps() =
        NodePlanner(policy, request.set(), instance).Plan();
    RETURN_IF_ERROR(rpc::Hold(step.ByteSizeLong()));
  }
  return response;
}

}  // namespace lockstep::nodes
