#include <algorithm>
#include <map>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "absl/time/clock.h"
#include "lib/base/crypto.h"
#include "lib/base/log.h"
#include "lib/base/parallel.h"
#include "lib/base/text.h"
#include "lib/rpc/convert.h"
#include "services/amqp/calls.h"
#include "services/amqp/hidden_passwords.h"
#include "services/amqp/login.h"
#include "services/amqp/reasons.h"
#include "services/amqp/validate.h"
#include "services/amqp/writes.h"

namespace lockstep::amqp {
namespace {

// From this many users on, reading all of a large fleet is cheaper than reading each.
constexpr int kReadAllFrom = 100;
// Other nodes of a cluster learn of a write a moment later, and refuse what depends on it till
// then.
constexpr int kAttempts = 3;
constexpr absl::Duration kClusterLag = absl::Milliseconds(100);

absl::Status Resolve(v1::User& user) {
  RETURN_IF_ERROR(ValidateOwner(user.owner()));
  RETURN_IF_ERROR(ValidateUsername(user.username()));
  RETURN_IF_ERROR(ValidatePassword(user.password()));
  if (!user.predecessor().empty()) RETURN_IF_ERROR(ValidateUsername(user.predecessor()));
  ASSIGN_OR_RETURN(*user.mutable_rights(), ResolveRights(user.rights()));
  return absl::OkStatus();
}

// One user of an EnsureUsers call.
class Job {
 public:
  Job(Management& broker, std::string_view admin, v1::User user)
      : broker_(broker), admin_(admin), user_(std::move(user)), status_(Resolve(user_)) {}

  const v1::User& user() const { return user_; }
  bool ok() const { return status_.ok(); }
  void Fail(const absl::Status& status) { status_.Update(status); }

  // `all` holds every account, or is null.
  void Read(const Accounts* all) {
    if (all != nullptr) {
      if (const Account* account = FindAccount(*all, user_.username())) account_ = *account;
    } else if (!user_.likely_absent()) {
      Fail(Reread());
    }
    Fail(CheckOurs());
    if (ok() && !user_.predecessor().empty()) Fail(ReadPredecessor());
  }

  void AddQuestions(std::vector<PasswordQuestion>& questions) {
    if (account_.has_value() && !account_->password.has_value()) {
      questions.push_back({user_.username(), Secret(user_.password()), &*account_});
    }
    if (predecessor_.has_value()) {
      questions.push_back({user_.predecessor(), Secret(), &*predecessor_});
    }
  }

  void NoteVhost(const std::string& name) { changes_.push_back("vhost " + Quoted(name)); }

  void Store() {
    Fail(OwnPredecessor());
    if (ok()) Fail(Retrying([&](bool again) { return Match(again); }));
    if (!changes_.empty()) {
      log::Info("wrote user", {{"user", user_.username()}, {"changes", ListSome(changes_, 8)}});
    }
  }

  void Prove(Prover& prover) {
    const Login login{user_.username(), Secret(user_.password()), user_.rights().vhosts(0).name()};
    Fail(Retrying([&](bool /*again*/) { return prover.Prove(login); }));
  }

  void Report(v1::EnsureUsersResponse::Result& result) const {
    if (!ok()) *result.mutable_error() = rpc::ToProto(status_);
    result.mutable_changes()->Add(changes_.begin(), changes_.end());
  }

 private:
  const Account* account() const { return account_.has_value() ? &*account_ : nullptr; }

  absl::Status CheckOurs() const {
    return CheckOwner(user_.username(), account(), user_.owner(), user_.adopt(), admin_);
  }

  absl::Status Reread() {
    ASSIGN_OR_RETURN(account_, broker_.ReadOne(user_.username(), /*with_rights=*/true));
    return absl::OkStatus();
  }

  absl::Status ReadPredecessor() {
    ASSIGN_OR_RETURN(predecessor_, broker_.ReadOne(user_.predecessor(), /*with_rights=*/false));
    if (!predecessor_.has_value()) return absl::OkStatus();
    RETURN_IF_ERROR(
        CheckOwner(user_.predecessor(), &*predecessor_, user_.owner(), /*adopt=*/true, admin_));
    if (OwnershipOf(*predecessor_, user_.owner()) == Ownership::kOurs) predecessor_.reset();
    return absl::OkStatus();
  }

  absl::Status OwnPredecessor() {
    if (!predecessor_.has_value()) return absl::OkStatus();
    ASSIGN_OR_RETURN(const Write write,
                     WriteToOwn(user_.predecessor(), *predecessor_, user_.owner()));
    RETURN_IF_ERROR(broker_.Apply(write));
    changes_.push_back("owner of " + Quoted(user_.predecessor()));
    return absl::OkStatus();
  }

  absl::Status Match(bool again) {
    if (again) RETURN_IF_ERROR(Reread());
    RETURN_IF_ERROR(CheckOurs());
    // Where nothing could tell, only writing the password makes sure of it.
    if (account_.has_value() && !account_->password.has_value()) account_->password_differs = true;
    for (const Write& write : WritesToMatch(user_, account(), RandomBytes(4))) {
      RETURN_IF_ERROR(broker_.Apply(write));
      changes_.push_back(write.what);
    }
    return absl::OkStatus();
  }

  absl::Status Retrying(absl::FunctionRef<absl::Status(bool again)> attempt) const {
    for (int tries = 1;; ++tries) {
      absl::Status status = attempt(tries > 1);
      const std::string reason = ReasonOf(status);
      const bool may_be_lag =
          !changes_.empty() &&
          (reason == kBrokerRefused || reason == kLoginRefused || reason == kVhostRefused);
      if (tries == kAttempts || (!may_be_lag && !absl::IsAborted(status))) return status;
      if (may_be_lag) absl::SleepFor(kClusterLag * tries);
    }
  }

  Management& broker_;
  const std::string_view admin_;
  v1::User user_;
  absl::Status status_;
  std::optional<Account> account_;
  // Set if it still needs the owner's tag.
  std::optional<Account> predecessor_;
  std::vector<std::string> changes_;
};

v1::VhostSettings SettingsOf(const std::string& vhost, const v1::Broker& config) {
  const auto listed = std::ranges::find(config.vhosts(), vhost, &v1::VhostSettings::name);
  if (listed != config.vhosts().end()) return *listed;
  v1::VhostSettings plain;
  plain.set_name(vhost);
  return plain;
}

void CreateVhosts(Management& broker, const v1::Broker& config, std::vector<Job>& jobs) {
  std::map<std::string, std::vector<Job*>> users_of;
  for (Job& job : jobs) {
    if (!job.ok()) continue;
    for (const v1::Vhost& vhost : job.user().rights().vhosts()) {
      users_of[vhost.name()].push_back(&job);
    }
  }
  const std::vector<std::pair<std::string, std::vector<Job*>>> vhosts(users_of.begin(),
                                                                      users_of.end());
  std::vector<absl::StatusOr<bool>> created(vhosts.size());
  ParallelFor(vhosts.size(), kBrokerConcurrency, [&](size_t i) {
    created[i] = broker.CreateVhost(SettingsOf(vhosts[i].first, config));
  });
  for (size_t i = 0; i < vhosts.size(); ++i) {
    for (Job* job : vhosts[i].second) {
      job->Fail(created[i].status());
      if (created[i].value_or(false)) job->NoteVhost(vhosts[i].first);
    }
  }
}

// `prover` may be null.
absl::Status LearnHiddenPasswords(Management& broker, Prover* prover, std::vector<Job>& jobs) {
  std::vector<PasswordQuestion> questions;
  for (Job& job : jobs) {
    if (job.ok()) job.AddQuestions(questions);
  }
  if (questions.size() >= kReadAllFrom) RETURN_IF_ERROR(AnswerFromExport(broker, questions));
  if (prover != nullptr) AnswerByLogin(*prover, questions);
  if (questions.size() < kReadAllFrom) RETURN_IF_ERROR(AnswerFromExport(broker, questions));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::EnsureUsersResponse> EnsureUsers(const v1::EnsureUsersRequest& request,
                                                    const Access& access) {
  RETURN_IF_ERROR(CheckBatchSize(request.users_size()));
  ASSIGN_OR_RETURN(const auto broker, Management::Open(request.broker().management(), access));
  const v1::Listeners& listeners = request.broker().amqp();
  std::unique_ptr<Prover> prover;
  if (!listeners.skip_login_proof()) {
    ASSIGN_OR_RETURN(std::vector<HostPort> hosts, ParseHosts(listeners));
    prover = std::make_unique<Prover>(std::move(hosts), listeners.tls(),
                                      RouteFor(listeners.trust()), access.budget.deadline);
  }
  std::vector<Job> jobs;
  absl::flat_hash_set<std::string_view> usernames;
  for (const v1::User& user : request.users()) {
    Job& job = jobs.emplace_back(*broker, request.broker().management().username(), user);
    if (job.ok() && !usernames.insert(user.username()).second) {
      job.Fail(Refused(kConflict, "user ", Quoted(user.username()), " is asked for twice"));
    }
  }
  std::optional<Accounts> all;
  if (std::ranges::count(request.users(), false, &v1::User::likely_absent) >= kReadAllFrom) {
    ASSIGN_OR_RETURN(all, broker->ReadAll());
  }
  const auto each = [&](absl::FunctionRef<void(Job&)> step) {
    ParallelFor(jobs.size(), kBrokerConcurrency, [&](size_t i) {
      if (jobs[i].ok()) step(jobs[i]);
    });
  };
  // Ownership is settled first, so that a conflict creates no vhost.
  each([&](Job& job) { job.Read(all.has_value() ? &*all : nullptr); });
  RETURN_IF_ERROR(LearnHiddenPasswords(*broker, prover.get(), jobs));
  CreateVhosts(*broker, request.broker(), jobs);
  // Every user is written before any is proven, since on an emptied broker each one that is still
  // missing is a refused login for someone.
  each([](Job& job) { job.Store(); });
  if (prover != nullptr) each([&](Job& job) { job.Prove(*prover); });
  const auto is_limited = [](const v1::User& user) { return user.rights().has_max_connections(); };
  if (request.answer_before_closing() && std::ranges::none_of(request.users(), is_limited)) {
    access.links.CloseLater({usernames.begin(), usernames.end()},
                            [open = std::move(prover)]() mutable { open.reset(); });
  }

  v1::EnsureUsersResponse response;
  for (const Job& job : jobs) job.Report(*response.add_results());
  return response;
}

}  // namespace lockstep::amqp
