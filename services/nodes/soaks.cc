#include "services/nodes/soaks.h"

#include <algorithm>

#include "lib/rpc/convert.h"
#include "services/nodes/changes.h"

namespace lockstep::nodes {
namespace {

using rpc::FromProto;
using v1::Canary;
using v1::Report;
using v1::Soak;

bool Lacks(const Report& node, std::string_view change) {
  return std::ranges::count(node.changes(), change) > 0;
}

bool HasCanary(const Soak& soak, const Report& node) {
  return std::ranges::count(soak.canaries(), node.node(), &Canary::node) > 0;
}

std::set<std::string> PendingChangesOf(const Census& census) {
  std::set<std::string> changes;
  for (const Report* node : census.members) {
    if (node->phase() != Report::PHASE_OUTDATED) continue;
    changes.insert(node->changes().begin(), node->changes().end());
  }
  return changes;
}

}  // namespace

Soaks::Soaks(const Policy& policy, const v1::PlanFleetRequest& request, const Census& census,
             v1::FleetRecord& record)
    : policy_(policy), request_(request), census_(census), now_(FromProto(request.set().now())) {
  if (policy.canaries == 0 || policy.on_delete) {
    record.clear_soaks();
    return;
  }
  const std::set<std::string> pending = PendingChangesOf(census);
  const std::string& revision = request.set().revision();
  google::protobuf::erase_if(*record.mutable_soaks(), [&](const Soak& soak) {
    const bool superseded = soak.change() == kRevisionChange && soak.revision() != revision;
    // An expired soak stays until the next rollout, since dropping it would be a write at rest.
    if (HasExpired(soak)) return !pending.empty();
    if (superseded && !soak.awaited()) return true;
    return soak.passed() && (superseded || !pending.contains(soak.change()));
  });
  for (Soak& soak : *record.mutable_soaks()) {
    if (!HasExpired(soak)) open_[soak.change()] = &soak;
  }
  for (const std::string& change : pending) {
    Soak*& soak = open_[change];
    if (soak == nullptr) (soak = record.add_soaks())->set_change(change);
  }
  for (const auto& [change, soak] : open_) {
    if (change == kRevisionChange && soak->revision() != revision) {
      soak->set_revision(revision);
      Inherit(*soak);
      Seed(*soak);
    }
    Advance(*soak);
  }
}

bool Soaks::HasExpired(const Soak& soak) const {
  const auto is_over = [&](const Canary& canary) {
    return canary.has_soak_start_time() &&
           FromProto(canary.soak_start_time()) + policy_.soak <= now_;
  };
  return !soak.awaited() && !soak.passed() && std::ranges::all_of(soak.canaries(), is_over);
}

bool Soaks::IsFull(const Soak& soak) const { return soak.canaries_size() >= policy_.canaries; }

// A new revision has what the last one changed too, so the last one's canaries keep their places.
void Soaks::Inherit(Soak& soak) const {
  google::protobuf::erase_if(*soak.mutable_canaries(),
                             [](const Canary& canary) { return canary.node().empty(); });
  for (Canary& canary : *soak.mutable_canaries()) canary.set_inherited(true);
}

// Pods that were made at this revision before its soak opened have been trying it already, as after
// a revert.
void Soaks::Seed(Soak& soak) const {
  for (const auto& ready_time : request_.tallied_ready_times()) {
    if (IsFull(soak)) return;
    *soak.add_canaries()->mutable_soak_start_time() = ready_time;
  }
}

// Brings one canary up to date. False if it is a canary no longer.
bool Soaks::Follow(const Soak& soak, Canary& canary) const {
  const Report* node = census_.Find(canary.node());
  bool ready_with_change = true;
  if (node != nullptr) {
    const Report::Phase phase = node->phase();
    const bool outdated = phase == Report::PHASE_OUTDATED;
    if (outdated && Lacks(*node, soak.change())) {
      canary.set_inherited(false);
      canary.clear_soak_start_time();
      return true;
    }
    const bool in_set = outdated || phase == Report::PHASE_CURRENT ||
                        phase == Report::PHASE_BLOCKED || phase == Report::PHASE_SKIPPED;
    // It has no pod yet, and the one that it is about to get is the newest.
    const bool is_being_built = phase == Report::PHASE_CURRENT && !node->has_ready_time();
    const bool got_change = node->has_turn() || is_being_built ||
                            FromProto(node->update_time()) >= FromProto(canary.turn_time());
    const bool moves_on = outdated && Lacks(*node, SubjectOf(soak.change()));
    const bool out_of_reach =
        phase == Report::PHASE_SKIPPED && (canary.inherited() || node->cordoned());
    if (!in_set || !got_change || moves_on || out_of_reach) return false;
    const bool half_way = node->has_turn() || (!outdated && !node->updated());
    ready_with_change = node->has_ready_time() && !node->failing() && !half_way &&
                        node->problem().severity() <= v1::Problem::SEVERITY_NOTICE;
  }
  if (!ready_with_change) {
    canary.clear_soak_start_time();
  } else if (!canary.has_soak_start_time()) {
    *canary.mutable_soak_start_time() = request_.set().now();
  }
  return true;
}

// If it has not, this also notes when it will have.
bool Soaks::HasSoaked(const Canary& canary) {
  if (!canary.has_soak_start_time()) return false;
  absl::Time start = FromProto(canary.soak_start_time());
  if (const Report* node = census_.Find(canary.node())) {
    if (!node->available()) return false;
    // It may have been unready while nobody was looking.
    start = std::max(start, FromProto(node->ready_time()));
  }
  const absl::Time end = start + policy_.soak;
  if (end > now_) next_end_ = std::min(next_end_, end);
  return end <= now_;
}

void Soaks::Advance(Soak& soak) {
  if (soak.passed()) return;
  int soaked = 0;
  for (Canary& canary : std::exchange(*soak.mutable_canaries(), {})) {
    if (!Follow(soak, canary)) continue;
    const bool has_soaked = HasSoaked(canary);
    if (has_soaked && canary.inherited()) continue;
    if (has_soaked) ++soaked;
    *soak.add_canaries() = std::move(canary);
  }
  if (soaked < policy_.canaries) return;
  soak.set_passed(true);
  soak.clear_awaited();
  soak.clear_canaries();
}

std::vector<Soak*> Soaks::SoaksBefore(const Report& node) const {
  std::vector<Soak*> soaks;
  for (const std::string& change : node.changes()) {
    const auto soak = open_.find(change);
    if (soak != open_.end() && !soak->second->passed() && !HasCanary(*soak->second, node)) {
      soaks.push_back(soak->second);
    }
  }
  return soaks;
}

bool Soaks::Clears(const Report& node) const { return SoaksBefore(node).empty(); }

bool Soaks::HasRoomFor(const Report& node) const {
  return std::ranges::none_of(SoaksBefore(node), [&](const Soak* soak) { return IsFull(*soak); });
}

void Soaks::Enlist(const Report& node) {
  for (Soak* soak : SoaksBefore(node)) {
    if (IsFull(*soak)) continue;
    Canary& canary = *soak->add_canaries();
    canary.set_node(node.node());
    *canary.mutable_turn_time() = request_.set().now();
  }
}

void Soaks::NoteWaiting(const std::vector<const Report*>& nodes) {
  std::set<const Soak*> awaited;
  for (const Report* node : nodes) {
    for (const Soak* soak : SoaksBefore(*node)) awaited.insert(soak);
  }
  for (const auto& [change, soak] : open_) soak->set_awaited(awaited.contains(soak));
}

std::set<std::string> Soaks::AwaitedCanaries() const {
  std::set<std::string> names;
  for (const auto& [change, soak] : open_) {
    if (!soak->awaited()) continue;
    for (const Canary& canary : soak->canaries()) names.insert(canary.node());
  }
  names.erase("");
  return names;
}

bool WaitsForSoak(const v1::FleetRecord& record, const Report& node) {
  return std::ranges::any_of(record.soaks(), [&](const Soak& soak) {
    return soak.awaited() && !soak.canaries().empty() && !HasCanary(soak, node) &&
           Lacks(node, soak.change());
  });
}

}  // namespace lockstep::nodes
