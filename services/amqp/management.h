// RabbitMQ's management API. Errors never quote a reply, which may echo a secret.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "lib/base/json.h"
#include "lib/base/secret.h"
#include "lib/http/client.h"
#include "lockstep/amqp/v1/identities.pb.h"
#include "services/amqp/account.h"
#include "services/amqp/link.h"
#include "services/amqp/vhost.h"
#include "services/amqp/writes.h"

namespace lockstep::amqp {

// How long one RPC may keep using a broker.
struct Budget {
  absl::Time deadline;
  // Thread-safe. Once it is true, no further request starts.
  std::function<bool()> cancelled;
};

// What one RPC needs to reach brokers.
struct Access {
  Links& links;
  Budget budget;
};

http::Route RouteFor(const v1::Trust& trust);

using ConnectionList = std::vector<v1::Connection>;
// By username.
using PasswordHashes = absl::flat_hash_map<std::string, PasswordHash>;

// One RPC's use of a broker. Thread-safe. After the broker has failed to answer, later requests
// fail at once with the same error. So do those of every RPC while the broker has asked for time.
class Management {
 public:
  // Checks that the URL is a management API and the account an administrator. Only then does a
  // 404 mean that something is absent.
  static absl::StatusOr<std::unique_ptr<Management>> Open(const v1::Management& config,
                                                          const Access& access);

  absl::StatusOr<std::string> Version();

  // Three requests, however many users there are.
  absl::StatusOr<Accounts> ReadAll();
  // Of the same three answers, which it does not parse. Empty if the broker hides password hashes.
  absl::StatusOr<std::string> DigestOfAll();
  // Absent users are left out. REQUIRES: valid usernames.
  absl::StatusOr<Accounts> Read(const std::vector<std::string>& usernames);
  // Without its permissions, unless `with_rights`. REQUIRES: a valid username.
  absl::StatusOr<std::optional<Account>> ReadOne(const std::string& username, bool with_rights);

  // The hashes in the broker's definitions, which is the only place where RabbitMQ 4.4 shows them.
  // The broker collects all its queues for this, so it is costly. Only for the RPC's own thread.
  absl::StatusOr<PasswordHashes> ExportPasswordHashes();

  // One result for each username. A slow answer is TimedOut.
  std::vector<absl::StatusOr<ConnectionList>> Connections(
      const std::vector<std::string>& usernames);

  // Marks it as unconfirmed only if its node reports statistics, promptly, and they lack it.
  void CompareWithStatistics(v1::Connection& connection);

  // Two requests, however many vhosts there are.
  absl::StatusOr<Vhosts> ReadVhosts();
  // Returns whether it had to be created. An existing vhost is never written.
  absl::StatusOr<bool> CreateVhost(const v1::VhostSettings& settings);

  // ABORTED if the write's precondition fails. Deleting what is absent is no error.
  absl::Status Apply(const Write& write);

 private:
  struct Call {
    std::string method = "GET";
    std::string path;
    std::string body;
    Write::Precondition precondition = Write::Precondition::kNone;
    // If set, a failure says nothing about the broker's other answers.
    std::optional<absl::Duration> prompt_within;
    // It lists something for the whole broker, so the reply may be large. Only the RPC's own
    // thread may send it, since the reply counts towards that RPC's memory.
    bool whole_broker = false;
  };

  Management(std::shared_ptr<Link> link, std::string url, const v1::Management& config,
             Budget budget);

  absl::Status CheckAccount();
  absl::StatusOr<http::Response> Send(const Call& call);
  // Null for an object that the broker says is absent.
  absl::StatusOr<Json> Get(const Call& call);
  absl::StatusOr<Json> GetList(const Call& call);
  absl::Status ReadRights(const std::string& prefix, Accounts& accounts);

  const std::shared_ptr<Link> link_;
  const std::string url_;
  const Secret authorization_;
  const http::Route route_;
  const Budget budget_;
  absl::Mutex mu_;
  absl::Status outage_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::amqp
