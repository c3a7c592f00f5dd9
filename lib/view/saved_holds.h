// A ConfiguredDaemonSet saves each node's pod in a Secret, to bring it back if it is lost. A saved
// pod holds the broker users that the running one did, and its Secret lists them in an annotation.
// The backup of a workload that is being replaced holds its users in the same way.
#pragma once

#include <compare>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "lib/view/objects.h"

namespace lockstep::view {

// A JSON object from the name of each AMQPUser in the namespace to a list of broker usernames. It
// is stored in users' clusters, so it may not change.
inline constexpr const char* kSavedHolds = "lockstep.dev/saved-holds";

// The index term that finds the Secrets with this set's saved pods.
std::string SavedPodsOf(const kube::Key& set);

struct SavedHold {
  // The index term that finds the Secrets which have this hold.
  std::string Term() const;

  kube::Key amqp_user;
  std::string username;

  auto operator<=>(const SavedHold&) const = default;
};

// Empty for any other Secret, and for one whose set has orphaned it, since nothing brings those
// pods back.
std::set<SavedHold> SavedHoldsOf(const Marked& secret);

// The holds that a change to a Secret has ended. Either state may be null.
std::vector<SavedHold> ReleasedHolds(const Marked* before, const Marked* after);

}  // namespace lockstep::view
