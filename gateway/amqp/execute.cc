#include "gateway/amqp/execute.h"

#include <algorithm>
#include <map>

#include "absl/time/clock.h"
#include "gateway/amqp/ask.h"
#include "gateway/amqp/evidence.h"
#include "gateway/amqp/observe.h"
#include "gateway/amqp/report.h"
#include "gateway/amqp/schedule.h"
#include "gateway/core/report.h"
#include "lib/base/log.h"
#include "lib/base/parallel.h"
#include "lib/base/time.h"

namespace lockstep::gateway::identities {
namespace {

bool HasWork(const v1::Plan& plan) {
  return plan.has_ensure() || plan.rights_changed() ||
         std::ranges::any_of(plan.retirements(), [](const v1::Retirement& retirement) {
           return retirement.step() != v1::Retirement::STEP_WAIT || retirement.has_restore();
         });
}

// Whether every later step would do nothing, as for nearly all users of a check.
bool NeedsNothing(const UserWork& work) {
  const view::AmqpUser& user = *work.user;
  return work.plan.has_current() && !work.plan.has_error() && !HasWork(work.plan) &&
         work.leaving.empty() && IsUpToDate(user) && user.HasFinalizer() &&
         user.status.retiring.empty() && user.spec.copy_to_secret.empty();
}

class Executor {
 public:
  Executor(Runtime& runtime, const Service& service, const Target& target)
      : runtime_(runtime), service_(service), target_(target) {}

  void Run(v1::PlanCredentialsResponse plans, std::span<UserWork> batch) {
    Select(std::move(plans), batch);
    ConfirmCredentials();
    ForEach([this](UserWork& work) { work.error.Update(Record(work)); });
    LiveCheck::OfRetirements(runtime_, service_, batch_);
    Ensure();
    Remove();
    AwaitNextSecond();
    ForEach([this](UserWork& work) { Finish(work); });
  }

 private:
  void ForEach(absl::FunctionRef<void(UserWork&)> step) {
    ParallelFor(batch_.size(), kWriteWidth, [&](size_t i) { step(*batch_[i]); });
  }

  // Gives each user its plan, and keeps those that have work to do now.
  void Select(v1::PlanCredentialsResponse response, std::span<UserWork> batch) {
    size_t busy = 0;
    for (int i = 0; i < response.plans_size(); ++i) {
      UserWork& work = batch[i];
      const v1::Plan& plan = response.plans(i);
      const bool can_wait = HasWork(plan) && plan.repair() == v1::Plan::REPAIR_UNSPECIFIED;
      if (can_wait && ++busy > kBatchSize) {
        work.next = UserWork::Next::kRepeat;
        continue;
      }
      work.memory.ForgetIdleness();
      if (work.user->ready) work.memory.progress.clear_credentials_complete();
      work.SetPlan(std::move(*response.mutable_plans(i)));
      work.needs_nothing = NeedsNothing(work);
      if (work.needs_nothing) {
        Schedule(work, absl::Now());
      } else {
        batch_.push_back(&work);
      }
    }
  }

  // While a cluster is being restored, an AMQPUser can reach the cache before its Secrets do.
  void ConfirmCredentials() {
    std::map<std::string, absl::Status> caught_up;
    std::erase_if(batch_, [&](UserWork* work) {
      const v1::Plan& plan = work->plan;
      if (!plan.assumes_complete() && plan.cause() != v1::Plan::CAUSE_CREDENTIAL_LOST) return false;
      const kube::Key& key = work->user->key;
      const auto [outcome, is_new] = caught_up.try_emplace(key.ns);
      if (is_new) outcome->second = CatchUpOnCredentials(runtime_, key.ns);
      const absl::Status status = WithContext(outcome->second, "looking for its credential");
      work->error.Update(status);
      for (Leaving& leaving : work->leaving) {
        if (leaving.plan.step() != v1::Retirement::STEP_REMOVE) leaving.problem.Update(status);
      }
      work->memory.progress.set_credentials_complete(status.ok());
      if (OwnSecrets::Of(runtime_, key).credentials.size() == work->secrets.credentials.size()) {
        return false;
      }
      work->next = UserWork::Next::kRepeat;
      return true;
    });
  }

  // Once admission has spoilt a Secret, no other is made until a dry run shows that it has stopped.
  absl::Status Store(UserWork& work) {
    const v1::Credential& credential = work.plan.current();
    if (work.memory.secret_was_edited) {
      RETURN_IF_ERROR(DryRunCredential(runtime_, *work.user, credential));
    }
    absl::Status status = StoreCredential(runtime_, *work.user, credential);
    work.memory.secret_was_edited = ReasonOf(status) == kSecretEdited;
    return status;
  }

  // What must be in Kubernetes before the broker hears of it.
  absl::Status Record(UserWork& work) {
    const view::AmqpUser& user = *work.user;
    const v1::Plan& plan = work.plan;
    RETURN_IF_ERROR(work.error);
    if (user.deleting || (!plan.has_current() && work.leaving.empty() && !plan.has_ensure())) {
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(AddFinalizer(runtime_.amqp_users(), user));
    if (plan.cause() != v1::Plan::CAUSE_UNSPECIFIED) return Store(work);
    const SecretPtr stored =
        plan.rights_changed() ? work.secrets.Find(plan.current().secret_name()) : nullptr;
    return stored == nullptr ? absl::OkStatus() : RecordRights(runtime_, *stored, plan.current());
  }

  void Ensure() {
    v1::EnsureUsersRequest request;
    std::vector<absl::Status*> sinks;
    for (UserWork* work : batch_) {
      if (work->plan.has_ensure() && work->error.ok()) {
        *request.add_users() = work->plan.ensure();
        sinks.push_back(&work->error);
      }
      for (Leaving& leaving : work->leaving) {
        const bool is_due = leaving.plan.restore_at_once() || !leaving.holders.empty();
        if (!leaving.plan.has_restore() || !is_due) continue;
        *request.add_users() = leaving.plan.restore();
        sinks.push_back(&leaving.problem);
      }
    }
    if (sinks.empty()) return;
    *request.mutable_broker() = target_.request.broker();
    request.set_answer_before_closing(true);
    Distribute(service_.Call(&v1::Identities::Stub::EnsureUsers, request, kBatchTimeout), sinks);
  }

  void Remove() {
    std::vector<Leaving*> due;
    std::vector<const Removable*> evidence;
    for (UserWork* work : batch_) {
      for (Leaving& leaving : work->leaving) {
        if (!leaving.removable.has_value()) continue;
        due.push_back(&leaving);
        evidence.push_back(&*leaving.removable);
      }
    }
    const auto results = RemoveBrokerUsers(service_, target_.request.broker(), evidence);
    for (size_t i = 0; i < due.size(); ++i) {
      due[i]->problem.Update(results[i]);
      due[i]->user_gone = due[i]->problem.ok();
    }
  }

  void AwaitNextSecond() const {
    const auto needs_it = [](const UserWork* work) {
      return work->error.ok() && work->plan.publish_at_whole_second();
    };
    if (std::ranges::none_of(batch_, needs_it)) return;
    const absl::Time now = absl::Now();
    SleepFor(absl::FromUnixSeconds(absl::ToUnixSeconds(now) + 1) - now, service_.target().stop);
  }

  void DeleteRetiredSecrets(UserWork& work) {
    for (Leaving& leaving : work.leaving) {
      if (!leaving.user_gone || !leaving.removable.has_value()) continue;
      leaving.problem.Update(DeleteSecrets(runtime_, *leaving.removable));
      leaving.gone = leaving.problem.ok();
    }
  }

  // With its last broker user go the copies, and credentials too damaged to be planned for.
  absl::Status DeleteRemainingSecrets(const view::AmqpUser& user) {
    ASSIGN_OR_RETURN(const Removable remaining, LiveCheck::OfEnding(runtime_, user));
    return DeleteSecrets(runtime_, remaining);
  }

  absl::Status Conclude(UserWork& work) {
    const view::AmqpUser& user = *work.user;
    for (const Leaving& leaving : work.leaving) {
      if (absl::IsAborted(leaving.problem)) return leaving.problem;
    }
    if (!work.BelongsHere()) {
      DeleteRetiredSecrets(work);
      return ReportLeaving(runtime_, work);
    }
    RETURN_IF_ERROR(CheckNotMovedOn(runtime_, user));
    if (work.plan.has_current() && work.error.ok()) {
      work.error = SyncCopy(runtime_, user, work.plan.current().secret_name());
    }
    if (work.plan.has_error() && !work.plan.has_current()) {
      work.error.Update(RestoreLostCopy(runtime_, user, work.secrets));
    }
    // The cache was behind. That is nothing to report.
    if (absl::IsAborted(work.error)) return work.error;
    DeleteRetiredSecrets(work);

    const v1::Plan::Ending ending = work.plan.ending();
    if (ending != v1::Plan::ENDING_UNSPECIFIED &&
        std::ranges::all_of(work.leaving, &Leaving::gone)) {
      if (ending == v1::Plan::ENDING_DELETE_SECRETS)
        work.error.Update(DeleteRemainingSecrets(user));
      if (absl::IsAborted(work.error)) return work.error;
      if (user.deleting && work.error.ok()) return RemoveFinalizer(runtime_.amqp_users(), user);
    }
    return ReportProgress(runtime_, work);
  }

  void Finish(UserWork& work) {
    const view::AmqpUser& user = *work.user;
    work.repaired = work.error.ok() && work.plan.repair() == v1::Plan::REPAIR_CERTAIN;
    work.error.Update(Conclude(work));
    if (!work.error.ok() && !absl::IsAborted(work.error) && !absl::IsCancelled(work.error)) {
      log::Warning("user is not ready",
                   {{"key", user.key.ToString()}, {"error", work.error.message()}});
    }
    Schedule(work, absl::Now());
  }

  Runtime& runtime_;
  const Service& service_;
  const Target& target_;
  // Those that this reconcile goes on with.
  std::vector<UserWork*> batch_;
};

}  // namespace

void ExecutePlans(Runtime& runtime, const Service& service, const Target& target,
                  v1::PlanCredentialsResponse plans, std::span<UserWork> batch) {
  Executor(runtime, service, target).Run(std::move(plans), batch);
}

}  // namespace lockstep::gateway::identities
