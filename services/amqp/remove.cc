// RemoveUsers: deleting a user, releasing it, or taking a vhost from it.

#include <optional>

#include "absl/algorithm/container.h"
#include "lib/base/crypto.h"
#include "lib/base/log.h"
#include "lib/base/parallel.h"
#include "lib/base/text.h"
#include "lib/rpc/convert.h"
#include "services/amqp/calls.h"
#include "services/amqp/hidden_passwords.h"
#include "services/amqp/quiet.h"
#include "services/amqp/reasons.h"
#include "services/amqp/validate.h"
#include "services/amqp/writes.h"

namespace lockstep::amqp {
namespace {

absl::Status Validate(const v1::Removal& removal) {
  RETURN_IF_ERROR(ValidateOwner(removal.owner()));
  RETURN_IF_ERROR(ValidateUsername(removal.username()));
  if (removal.mode() == v1::Removal::MODE_UNSPECIFIED ||
      !v1::Removal::Mode_IsValid(removal.mode())) {
    return Invalid(kInvalidRequest, "a removal needs a mode");
  }
  if (removal.mode() != v1::Removal::MODE_LEAVE_VHOST_IF_IDLE) return absl::OkStatus();
  return ValidateVhostName(removal.vhost());
}

// One removal of a RemoveUsers call.
class RemovalJob {
 public:
  RemovalJob(Management& broker, std::string_view admin, const v1::Removal& removal)
      : broker_(broker), admin_(admin), removal_(removal) {}

  const absl::Status& status() const { return status_; }

  // Does all of it, unless it is a release that has to wait for a hidden password hash.
  void Start() { status_ = Remove(); }

  void AddQuestion(std::vector<PasswordQuestion>& questions) {
    if (postponed_.has_value()) questions.push_back({username(), Secret(), &*postponed_});
  }

  // `asked` is the outcome of asking for the hash.
  void Finish(const absl::Status& asked) {
    if (!postponed_.has_value()) return;
    if (!postponed_->password.has_value() && !removal_.password().empty()) {
      postponed_->password = PasswordHash::Of(removal_.password(), RandomBytes(4));
    }
    status_ = asked.ok() ? Release(*postponed_) : asked;
  }

 private:
  const std::string& username() const { return removal_.username(); }

  absl::Status Remove() {
    RETURN_IF_ERROR(Validate(removal_));
    ASSIGN_OR_RETURN(std::optional<Account> account,
                     broker_.ReadOne(username(), /*with_rights=*/false));
    if (!account.has_value()) return absl::OkStatus();
    const bool releases = removal_.mode() == v1::Removal::MODE_RELEASE;
    if (releases && OwnershipOf(*account, removal_.owner()) == Ownership::kReleased) {
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(CheckOwner(username(), &*account, removal_.owner(), removal_.adopt(), admin_));
    if (releases) {
      if (account->password.has_value()) return Release(*account);
      postponed_ = std::move(account);
      return absl::OkStatus();
    }
    if (WaitsForConnections(removal_)) RETURN_IF_ERROR(CheckIdle());
    return removal_.mode() == v1::Removal::MODE_LEAVE_VHOST_IF_IDLE ? LeaveVhost() : Delete();
  }

  absl::Status CheckIdle() {
    ASSIGN_OR_RETURN(ConnectionList open, std::move(broker_.Connections({username()}).front()));
    std::erase_if(open, [&](const v1::Connection& connection) {
      return !WouldCutOff(removal_, connection) ||
             absl::c_linear_search(removal_.stale_connections(), connection.name());
    });
    if (open.empty()) return absl::OkStatus();
    return Refused(kConnected, "user ", Quoted(username()), " has ",
                   Count(open.size(), "connection"));
  }

  absl::Status Release(const Account& account) {
    ASSIGN_OR_RETURN(const Write write, WriteToRelease(username(), account, removal_.owner()));
    RETURN_IF_ERROR(broker_.Apply(write));
    log::Info("released user", {{"user", username()}});
    return absl::OkStatus();
  }

  absl::Status LeaveVhost() {
    for (const Write& write : WritesToLeaveVhost(username(), removal_.vhost())) {
      RETURN_IF_ERROR(broker_.Apply(write));
    }
    log::Info("took a vhost from user", {{"user", username()}, {"vhost", removal_.vhost()}});
    return absl::OkStatus();
  }

  absl::Status Delete() {
    RETURN_IF_ERROR(broker_.Apply(WriteToDelete(username())));
    log::Info("deleted user", {{"user", username()}});
    return absl::OkStatus();
  }

  Management& broker_;
  const std::string_view admin_;
  const v1::Removal& removal_;
  absl::Status status_;
  // The account, while its release waits for the hash.
  std::optional<Account> postponed_;
};

}  // namespace

absl::StatusOr<v1::RemoveUsersResponse> RemoveUsers(const v1::RemoveUsersRequest& request,
                                                    const Access& access) {
  RETURN_IF_ERROR(CheckBatchSize(request.removals_size()));
  ASSIGN_OR_RETURN(const auto broker, Management::Open(request.broker().management(), access));
  std::vector<RemovalJob> jobs;
  jobs.reserve(request.removals().size());
  for (const v1::Removal& removal : request.removals()) {
    jobs.emplace_back(*broker, request.broker().management().username(), removal);
  }
  ParallelFor(jobs.size(), kBrokerConcurrency, [&](size_t i) { jobs[i].Start(); });

  std::vector<PasswordQuestion> questions;
  for (RemovalJob& job : jobs) job.AddQuestion(questions);
  if (!questions.empty()) {
    const absl::Status asked = AnswerFromExport(*broker, questions);
    ParallelFor(jobs.size(), kBrokerConcurrency, [&](size_t i) { jobs[i].Finish(asked); });
  }

  v1::RemoveUsersResponse response;
  for (const RemovalJob& job : jobs) {
    v1::RemoveUsersResponse::Result& result = *response.add_results();
    if (!job.status().ok()) *result.mutable_error() = rpc::ToProto(job.status());
  }
  return response;
}

}  // namespace lockstep::amqp
