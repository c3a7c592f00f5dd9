#include "lib/view/saved_holds.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "lib/base/marks.h"

namespace lockstep::view {

std::string SavedPodsOf(const kube::Key& set) { return "p " + set.ToString(); }

std::string SavedHold::Term() const {
  return absl::StrCat("s ", amqp_user.ToString(), " ", username);
}

std::set<SavedHold> SavedHoldsOf(const Marked& secret) {
  std::set<SavedHold> holds;
  if (!secret.Mark(marks::kBackupOf).empty()) {
    for (const auto& [amqp_user, username] : secret.Held()) {
      holds.insert({{secret.key.ns, amqp_user}, username});
    }
  }
  const std::string_view annotation = secret.Mark(kSavedHolds);
  if (annotation.empty() || secret.controller_uid.empty()) return holds;
  const Json usernames_by_user = ParseJson(annotation).value_or(Json());
  for (const auto& [amqp_user, usernames] : usernames_by_user.items()) {
    for (std::string& username : AsStrings(usernames)) {
      holds.insert({{secret.key.ns, amqp_user}, std::move(username)});
    }
  }
  return holds;
}

std::vector<SavedHold> ReleasedHolds(const Marked* before, const Marked* after) {
  const auto holds_of = [](const Marked* secret) {
    return secret == nullptr ? std::set<SavedHold>() : SavedHoldsOf(*secret);
  };
  std::vector<SavedHold> released;
  std::ranges::set_difference(holds_of(before), holds_of(after), std::back_inserter(released));
  return released;
}

}  // namespace lockstep::view
