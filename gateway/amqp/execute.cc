#include "gateway/amqp/execute.h"

#include <algorithm>
#include <map>

#include "absl/time/clock.h"
#include "gateway/amqp/ask.h"
#include "gateway/amqp/observe.h"
#include "gateway/amqp/report.h"
#include "gateway/amqp/schedule.h"
#include "gateway/core/report.h"
#include "lib/base/log.h"
#include "lib/base/parallel.h"
#include "lib/base/time.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/convert.h"

namespace lockstep::gateway::identities {
namespace {

using Stub = v1::Identities::Stub;

bool HasWork(const v1::Plan& plan) {
  return plan.has_ensure() || plan.rights_changed() ||
         std::ranges::any_of(plan.retirements(), [](const v1::Retirement& retirement) {
           return retirement.step() != v1::Retirement::STEP_WAIT || retirement.has_restore();
         });
}

// Its published user only has to be put back. Workloads may be refused until then.
bool IsRepair(const v1::Plan& plan, const view::AmqpUser& user) {
  return !plan.drift().empty() && !plan.rights_changed() && plan.has_current() &&
         plan.current().secret_name() == user.status.secret_name;
}

void AddRetirements(UserWork& work) {
  for (v1::Retirement& retirement : *work.plan.mutable_retirements()) {
    const absl::Status problem = rpc::FromProto(retirement.connections_error());
    work.leaving.push_back({.plan = std::move(retirement), .problem = problem});
  }
}

// Hands each result of a batch call to the status that its user points at.
template <typename Response>
void Distribute(absl::StatusOr<Response> response, const std::vector<absl::Status*>& sinks) {
  response = rpc::AnsweringAll(sinks.size(), &Response::results_size, std::move(response));
  for (int i = 0; absl::Status* sink : sinks) {
    sink->Update(response.ok() ? rpc::FromProto(response->results(i++).error())
                               : response.status());
  }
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
    FindHolders();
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
      if (HasWork(plan) && !IsRepair(plan, *work.user) && ++busy > kBatchSize) {
        work.next = UserWork::Next::kRepeat;
        continue;
      }
      work.memory.ForgetIdleness();
      if (work.user->ready) work.memory.progress.clear_credentials_complete();
      work.plan = std::move(*response.mutable_plans(i));
      AddRetirements(work);
      if (NeedsNothing(work)) {
        Schedule(work);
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

  static HoldQuery HoldOn(const UserWork& work, const v1::Retirement& retirement) {
    const view::AmqpUser& user = *work.user;
    std::vector<std::string> names(retirement.secret_names().begin(),
                                   retirement.secret_names().end());
    names.insert(names.end(), retirement.password_sources().begin(),
                 retirement.password_sources().end());
    if (!retirement.user_stays()) {
      HoldQuery query = HoldOnUser(user, work.secrets, retirement.username(), names,
                                   user.RetiringEntry(work.server, retirement.username()).since);
      if (retirement.has_namesake_period()) {
        *query.hold.mutable_namesake_period() = retirement.namesake_period();
      }
      return query;
    }
    if (!retirement.has_removal()) return HoldOnSecrets(user, names);
    // A vhost goes with these Secrets, so pods that have their content in another way count too.
    HoldQuery query = HoldOnUser(user, work.secrets, retirement.username(), names, std::nullopt);
    const SecretPtr current = work.secrets.Find(work.plan.current().secret_name());
    *query.hold.mutable_outdate_time() = rpc::ToProto(current ? current->created : absl::Now());
    return query;
  }

  // The cache settles most. Only where it shows no holder, and that matters, is the server asked.
  void FindHolders() {
    std::vector<HoldQuery> queries;
    std::vector<Leaving*> all;
    for (UserWork* work : batch_) {
      for (Leaving& leaving : work->leaving) {
        queries.push_back(HoldOn(*work, leaving.plan));
        all.push_back(&leaving);
      }
    }
    std::vector<HoldQuery> in_doubt;
    std::vector<Leaving*> asking;
    for (size_t i = 0; const auto& holders : CachedHolders(runtime_, service_, queries)) {
      Leaving& leaving = *all[i];
      leaving.Note(holders);
      const bool depends_on_it = leaving.plan.has_restore() ||
                                 leaving.plan.step() == v1::Retirement::STEP_REMOVE_UNLESS_HELD;
      if (depends_on_it && holders.ok() && holders->empty()) {
        in_doubt.push_back(std::move(queries[i]));
        asking.push_back(&leaving);
      }
      ++i;
    }
    for (size_t i = 0; const auto& holders : LiveHolders(runtime_, service_, in_doubt)) {
      asking[i++]->Note(holders);
    }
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
        const bool in_use = !leaving.holders.empty() || !leaving.plan.connections().empty();
        if (!leaving.plan.has_restore() || !in_use) continue;
        *request.add_users() = leaving.plan.restore();
        sinks.push_back(&leaving.problem);
      }
    }
    if (sinks.empty()) return;
    *request.mutable_broker() = target_.request.broker();
    Distribute(service_.Call(&Stub::EnsureUsers, request, kBatchTimeout), sinks);
  }

  void Remove() {
    v1::RemoveUsersRequest request;
    std::vector<absl::Status*> sinks;
    std::vector<Leaving*> due;
    for (UserWork* work : batch_) {
      for (Leaving& leaving : work->leaving) {
        if (!leaving.IsDue()) continue;
        due.push_back(&leaving);
        if (!leaving.plan.has_removal()) continue;
        *request.add_removals() = leaving.plan.removal();
        sinks.push_back(&leaving.problem);
      }
    }
    *request.mutable_broker() = target_.request.broker();
    if (!sinks.empty()) {
      Distribute(service_.Call(&Stub::RemoveUsers, request, kBatchTimeout), sinks);
    }
    for (Leaving* leaving : due) leaving->user_gone = leaving->problem.ok();
  }

  // Pods record their creation in whole seconds. Changing a copy just as a second begins keeps the
  // pods from before it apart from those that a reloader starts at once after it. The same goes for
  // a move that keeps the username, after which only their age tells the two users' pods apart.
  void AwaitNextSecond() const {
    const auto moves_under_one_name = [](const UserWork* work) {
      const api::amqp_user::Status& status = work->user->status;
      return work->error.ok() && work->plan.has_current() && !status.moving_from.empty() &&
             status.username == work->plan.current().data().at("username");
    };
    const auto changes_a_copy = [](const UserWork* work) {
      return work->error.ok() && work->plan.has_current() &&
             std::ranges::any_of(work->secrets.copies, [&](const SecretPtr& copy) {
               return copy->key.name == work->user->spec.copy_to_secret &&
                      UsernameIn(*copy) != work->plan.current().data().at("username");
             });
    };
    if (std::ranges::none_of(batch_, changes_a_copy) &&
        std::ranges::none_of(batch_, moves_under_one_name)) {
      return;
    }
    const absl::Time now = absl::Now();
    SleepFor(absl::FromUnixSeconds(absl::ToUnixSeconds(now) + 1) - now, service_.target().stop);
  }

  void DeleteRetiredSecrets(UserWork& work) {
    for (Leaving& leaving : work.leaving) {
      if (!leaving.user_gone) continue;
      for (const std::string& name : leaving.plan.secret_names()) {
        const SecretPtr secret = work.secrets.Find(name);
        if (secret == nullptr) continue;
        leaving.problem.Update(WithContext(runtime_.secrets().Delete(*secret), "deleting " + name));
      }
      leaving.gone = leaving.problem.ok();
    }
  }

  // With its last broker user go the copies, and credentials too damaged to be planned for.
  absl::Status DeleteRemainingSecrets(const view::AmqpUser& user) {
    for (const SecretPtr& secret : OwnSecrets::Of(runtime_, user.key).All()) {
      RETURN_IF_ERROR(
          WithContext(runtime_.secrets().Delete(*secret), "deleting " + secret->key.name));
    }
    return absl::OkStatus();
  }

  absl::Status Conclude(UserWork& work) {
    const view::AmqpUser& user = *work.user;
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

    const bool revoked = user.IsRevoked();
    const bool has_no_broker_user =
        std::ranges::all_of(work.leaving, &Leaving::gone) && user.Servers().size() == 1;
    if ((revoked || user.deleting) && has_no_broker_user) {
      if (revoked || !user.IsRetained()) work.error.Update(DeleteRemainingSecrets(user));
      if (user.deleting && work.error.ok()) return RemoveFinalizer(runtime_.amqp_users(), user);
    }
    return ReportProgress(runtime_, work);
  }

  void Finish(UserWork& work) {
    const view::AmqpUser& user = *work.user;
    // A user that is not Ready may only be catching up with its spec, unless it has vanished.
    work.repaired = work.error.ok() && work.plan.has_current() && work.IsPublished() &&
                    !work.plan.drift().empty() && !work.plan.rights_changed() &&
                    (user.ready || work.plan.ensure().likely_absent());
    work.error.Update(Conclude(work));
    if (!work.error.ok() && !absl::IsAborted(work.error) && !absl::IsCancelled(work.error)) {
      log::Warning("user is not ready",
                   {{"key", user.key.ToString()}, {"error", work.error.message()}});
    }
    Schedule(work);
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
