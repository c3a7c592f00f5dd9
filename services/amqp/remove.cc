#include "absl/algorithm/container.h"
#include "lib/base/log.h"
#include "lib/base/parallel.h"
#include "lib/base/text.h"
#include "lib/rpc/convert.h"
#include "services/amqp/calls.h"
#include "services/amqp/reasons.h"
#include "services/amqp/validate.h"
#include "services/amqp/writes.h"

namespace lockstep::amqp {
namespace {

absl::Status Remove(Management& broker, const v1::Removal& removal, std::string_view admin) {
  const std::string& username = removal.username();
  RETURN_IF_ERROR(ValidateOwner(removal.owner()));
  RETURN_IF_ERROR(ValidateUsername(username));
  if (removal.mode() == v1::Removal::MODE_UNSPECIFIED ||
      !v1::Removal::Mode_IsValid(removal.mode())) {
    return Invalid(kInvalidRequest, "a removal needs a mode");
  }
  ASSIGN_OR_RETURN(const std::optional<Account> account,
                   broker.ReadOne(username, /*with_rights=*/false));
  if (!account.has_value()) return absl::OkStatus();
  const bool releases = removal.mode() == v1::Removal::MODE_RELEASE;
  if (releases && OwnershipOf(*account, removal.owner()) == Ownership::kReleased) {
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(CheckOwner(username, &*account, removal.owner(), removal.adopt(), admin));
  if (removal.mode() == v1::Removal::MODE_DELETE_IF_IDLE) {
    ASSIGN_OR_RETURN(ConnectionList open, std::move(broker.Connections({username}).front()));
    std::erase_if(open, [&](const v1::Connection& connection) {
      return absl::c_linear_search(removal.stale_connections(), connection.name());
    });
    if (!open.empty()) {
      return Refused(kConnected, "user ", Quoted(username), " has ",
                     Count(open.size(), "connection"));
    }
  }
  RETURN_IF_ERROR(broker.Apply(releases ? WriteToRelease(username, *account, removal.owner())
                                        : WriteToDelete(username)));
  log::Info(releases ? "released user" : "deleted user", {{"user", username}});
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::RemoveUsersResponse> RemoveUsers(const v1::RemoveUsersRequest& request,
                                                    const Access& access) {
  RETURN_IF_ERROR(CheckBatchSize(request.removals_size()));
  ASSIGN_OR_RETURN(const auto broker, Management::Open(request.broker().management(), access));
  std::vector<absl::Status> outcomes(request.removals().size());
  ParallelFor(outcomes.size(), kBrokerConcurrency, [&](size_t i) {
    outcomes[i] = Remove(*broker, request.removals(static_cast<int>(i)),
                         request.broker().management().username());
  });
  v1::RemoveUsersResponse response;
  for (const absl::Status& outcome : outcomes) {
    v1::RemoveUsersResponse::Result& result = *response.add_results();
    if (!outcome.ok()) *result.mutable_error() = rpc::ToProto(outcome);
  }
  return response;
}

}  // namespace lockstep::amqp
