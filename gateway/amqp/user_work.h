// What the steps of a reconcile hand on to each other about one AMQPUser.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "gateway/amqp/evidence.h"
#include "gateway/amqp/holders.h"
#include "gateway/amqp/secrets.h"
#include "gateway/amqp/target.h"
#include "gateway/core/runtime.h"
#include "lib/rpc/convert.h"

namespace lockstep::gateway::identities {

// How many Kubernetes writes one server's users make at once.
inline constexpr size_t kWriteWidth = 16;

// What one reconcile over an AMQPUser leaves for the next. Losing it costs only time and requests.
struct Memory {
  bool empty() const { return !secret_was_edited && progress.ByteSizeLong() == 0; }

  void ForgetIdleness() {
    progress.clear_idle_since();
    progress.clear_sampling();
  }

  // The AMQPUser that it is about. A later one of the same name starts without it.
  std::string uid;
  // The fields that its status does not have.
  v1::Progress progress;
  // Admission changed the last credential that was to be stored.
  bool secret_was_edited = false;
};

// A retirement, and how far it got.
struct Leaving {
  void Note(const absl::StatusOr<Holders>& answer) {
    problem.Update(answer.status());
    holders = answer.value_or(Holders());
    search_failed = !answer.ok();
  }

  v1::Retirement plan;
  Holders holders;
  // Then `holders` is empty, and says nothing.
  bool search_failed = false;
  absl::Status problem;
  std::optional<Removable> removable;
  // Its broker user, if any, is gone, and then its Secrets too.
  bool user_gone = false;
  bool gone = false;
};

struct UserWork {
  enum class Next {
    // After `again`, or on an event.
    kWait,
    kBackOff,
    // Nothing was reported, and it needs another reconcile at once.
    kRepeat,
  };

  // Its retirements move to `leaving`.
  void SetPlan(v1::Plan given) {
    plan = std::move(given);
    for (v1::Retirement& retirement : *plan.mutable_retirements()) {
      const absl::Status problem = rpc::FromProto(retirement.connections_error());
      leaving.push_back({.plan = std::move(retirement), .problem = problem});
    }
  }

  // Whether the plan's credential is the one that the status had when the reconcile began.
  bool IsPublished() const { return plan.current().secret_name() == user->status.secret_name; }

  // Whether the user belongs on `server`. Otherwise it is moving away from there.
  bool BelongsHere() const { return user->Server() == server; }
  bool IsHere(const view::Config& credential) const {
    return user->ServerNamed(preview::ServerMark(credential)) == server;
  }
  bool IsHere(const api::amqp_user::Retiring& entry) const {
    return user->ServerNamed(entry.server) == server;
  }
  // Empty if the published user is on another server.
  std::string PublishedHere() const {
    return user->PublishedOn() == server ? user->status.username : "";
  }
  // Whether it has a proven credential on the server that it belongs on.
  bool HasArrived() const {
    return user->ready && user->IsObserved() && user->status.moving_from.empty();
  }

  std::shared_ptr<const view::AmqpUser> user;
  // The AMQPServer that is being reconciled.
  kube::Key server;
  Memory memory;

  // For all its servers.
  OwnSecrets secrets;
  // Why its finalizer goes now, whatever the plan says. Usually empty.
  std::string_view forced_because;
  v1::Plan plan;
  std::vector<Leaving> leaving;
  // The first failure in storing, ensuring or copying the current credential.
  absl::Status error;
  // Whether the broker had to be put right for a credential that was already published.
  bool repaired = false;
  // Its plan had nothing in it to do or to wait for.
  bool needs_nothing = false;

  Next next = Next::kWait;
  absl::Duration again = kUntilChanged;
};

}  // namespace lockstep::gateway::identities
