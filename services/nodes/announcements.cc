#include "services/nodes/announcements.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "lib/base/text.h"
#include "lib/rpc/convert.h"
#include "services/nodes/changes.h"

namespace lockstep::nodes {
namespace {

using rpc::FromProto;
using v1::Report;

constexpr size_t kMostCauses = 6;

v1::Event EventOf(std::string_view reason, std::string_view message) {
  v1::Event event;
  event.set_reason(reason);
  event.set_message(message);
  return event;
}

// What a person would call one of Report.changes, other than the revision.
std::string CauseOf(std::string_view change) {
  if (change == kRotationChange) return "rotation.every";
  if (change == kCredentialChange) return "a new credential";
  // A revision has the same word, so that the cause is named once.
  if (change == kRestartChange) return "restart";
  if (change == kNodeChange) return "a change to a Node";
  return std::string(SubjectOf(change));
}

std::string DescribeCauses(const v1::PlanFleetRequest& request, const Census& census) {
  std::set<std::string> causes;
  for (const Report* node : census.members) {
    if (node->phase() != Report::PHASE_OUTDATED) continue;
    if (node->taking_over()) {
      causes.insert("takeOver");
      continue;
    }
    for (const std::string& change : node->changes()) {
      if (change != kRevisionChange) {
        causes.insert(CauseOf(change));
      } else if (request.revision_changes().empty()) {
        causes.insert("the spec");
      } else {
        causes.insert(request.revision_changes().begin(), request.revision_changes().end());
      }
    }
  }
  return ListSome({causes.begin(), causes.end()}, kMostCauses);
}

bool IsOver(const v1::Announcement& announcement, const Census& census) {
  const absl::Time start = FromProto(announcement.start_time());
  const auto is_unfinished = [&](const Report* node) {
    if (node->phase() == Report::PHASE_SKIPPED || node->never_started()) return false;
    const bool was_updated = FromProto(node->update_time()) >= start;
    // Between its old pod and its new one, a node may have nothing that tells of its update.
    const bool is_being_built = !node->updated() && !node->has_ready_time();
    return node->phase() == Report::PHASE_BLOCKED || is_being_built ||
           (was_updated && (!node->available() || !node->updated()));
  };
  return census.outdated == 0 && std::ranges::none_of(census.members, is_unfinished);
}

}  // namespace

std::vector<v1::Event> Announce(const Policy& policy, const v1::PlanFleetRequest& request,
                                const Census& census, v1::FleetRecord& record) {
  const v1::SetState& set = request.set();
  if (policy.on_delete || set.deleting()) {
    record.clear_announcement();
    return {};
  }
  const bool is_announced =
      record.has_announcement() && record.announcement().revision() == set.revision();
  if (census.outdated > 0 && !is_announced) {
    record.mutable_announcement()->set_revision(set.revision());
    *record.mutable_announcement()->mutable_start_time() = set.now();
    return {EventOf("RolloutStarted", absl::StrCat("Updating ", census.outdated, " of ",
                                                   Count(census.counts.desired(), "node"), " for ",
                                                   DescribeCauses(request, census)))};
  }
  if (!record.has_announcement() || !IsOver(record.announcement(), census)) return {};
  record.clear_announcement();
  const v1::Counts& counts = census.counts;
  return {EventOf("RolloutFinished",
                  absl::StrCat(counts.updated(), " of ", Count(counts.desired(), "node"),
                               counts.desired() == 1 ? " is" : " are", " up to date"))};
}

}  // namespace lockstep::nodes
