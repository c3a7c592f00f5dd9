// Works out which AMQPServer each of an AMQPUser's broker users is on, once its serverRef changes.
//
// A user in mid-move is in the backlog of each of those servers, and each sees only to its own
// part, so a dead broker holds up no other. The record is an annotation on each credential. The
// status repeats it, which is how the former servers find the user.
#pragma once

#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "gateway/amqp/secrets.h"
#include "gateway/amqp/user_work.h"
#include "gateway/core/runtime.h"

namespace lockstep::gateway::identities {

using ServerPtr = std::shared_ptr<const view::AmqpServer>;

// Where a user's credentials are, whatever its status says. It does no I/O, and points into `user`
// and `secrets`.
class Whereabouts {
 public:
  // `servers` lists all AMQPServers. Only a credential from version 1 can need them.
  Whereabouts(const view::AmqpUser& user, const OwnSecrets& secrets,
              absl::FunctionRef<std::vector<ServerPtr>()> servers);

  kube::Key Of(const view::Config& credential) const;
  // The user's status, with every broker user on a former server shown as being there.
  api::amqp_user::Status Status() const;

 private:
  kube::Key OfPublished() const;
  kube::Key OfEntry(const api::amqp_user::Retiring& entry) const;

  const view::AmqpUser& user_;
  const OwnSecrets& secrets_;
  // The server of the credentials that do not name one.
  kube::Key unmarked_;
};

// Whether the user belongs on `server`, or still has a broker user there.
bool Uses(Runtime& runtime, kube::Cache<view::AmqpServer>& servers, const view::AmqpUser& user,
          const kube::Key& server);

// False for a user that RecordMove() would leave as it is, such as any at rest.
bool MayBeMoving(const UserWork& work);

// Writes down what a change of serverRef leaves on former servers, and updates `work` to match. The
// later steps rely on that. It writes nothing for a user that is not moving.
absl::Status RecordMove(Runtime& runtime, kube::Cache<view::AmqpServer>& servers, UserWork& work);

}  // namespace lockstep::gateway::identities
