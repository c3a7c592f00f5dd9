// Finds out about passwords on a broker that hides their hashes, as RabbitMQ does from 4.4 on.
//
// There are two ways, and either may be closed. The definitions export has every hash, at the cost
// of a request that grows with the broker. A login tests one password, and needs the AMQP port.
// Each function leaves alone what is already known, so callers try the cheaper way first.
#pragma once

#include <span>
#include <string>

#include "absl/status/status.h"
#include "lib/base/secret.h"
#include "services/amqp/account.h"
#include "services/amqp/login.h"
#include "services/amqp/management.h"

namespace lockstep::amqp {

struct PasswordQuestion {
  bool IsOpen() const { return !account->password.has_value() && !account->password_differs; }

  std::string username;
  // Empty if the hash is wanted whatever the password is. No login can answer that.
  Secret expected;
  // Gets the answer. Never null.
  Account* account = nullptr;
};

// A broker that refuses the export, or has no hashes in it, is no error. One that is busy is.
// Only for the RPC's own thread.
absl::Status AnswerFromExport(Management& broker, std::span<const PasswordQuestion> questions);

// A password that works gives its account a hash that is as good as the broker's own.
void AnswerByLogin(Prover& prover, std::span<const PasswordQuestion> questions);

}  // namespace lockstep::amqp
