// One AMQPUser on its way through a pass.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "gateway/amqp/holds.h"
#include "gateway/amqp/secrets.h"
#include "gateway/amqp/target.h"
#include "gateway/core/runtime.h"

namespace lockstep::gateway::identities {

// How many Kubernetes writes one server's users make at once.
inline constexpr size_t kWriteWidth = 16;

// Progress.idle_since.
using IdleTimes = google::protobuf::Map<std::string, google::protobuf::Timestamp>;

// A retirement, and how far it got.
struct Leaving {
  // Whether nothing known keeps it from being removed now.
  bool IsDue() const {
    return plan.step() == v1::Retirement::STEP_REMOVE ||
           (plan.step() == v1::Retirement::STEP_REMOVE_UNLESS_HELD && holders.empty() &&
            problem.ok());
  }

  void Note(const absl::StatusOr<Holders>& answer) {
    problem.Update(answer.status());
    holders = answer.value_or(Holders());
  }

  v1::Retirement plan;
  Holders holders;
  absl::Status problem;
  // Its broker user, if any, is gone, and then its Secrets too.
  bool user_gone = false;
  bool gone = false;
};

struct Item {
  enum class Next {
    // After `again`, or on an event.
    kWait,
    kBackOff,
    // Nothing was reported, and it needs another pass at once.
    kRepeat,
  };

  std::shared_ptr<const Custom> user;
  // Carried from each pass to the next.
  IdleTimes idle;

  OwnSecrets secrets;
  v1::Plan plan;
  std::vector<Leaving> leaving;
  // The first failure in storing, ensuring or copying the current credential.
  absl::Status error;
  // Whether the broker had to be put right for a credential that was already published.
  bool repaired = false;

  Next next = Next::kWait;
  absl::Duration again = kUntilChanged;
};

}  // namespace lockstep::gateway::identities
