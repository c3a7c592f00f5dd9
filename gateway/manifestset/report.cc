#include "gateway/manifestset/report.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/base/text.h"

namespace lockstep::gateway::manifestset {
namespace {

using apply::Outcome;
using apply::Result;
using enum view::Health::State;
using naming::v1::Progress;

constexpr size_t kMaxListed = 100;
constexpr size_t kMaxMessageBytes = 512;

std::string_view Advice(std::string_view reason) {
  if (reason == "ReplacementNeeded") {
    return "; to delete and re-create it, set spec.allowReplace or annotate it with "
           "lockstep.dev/replace: allow";
  }
  if (reason == "Forbidden") {
    return "; the set's account needs the right, and the gateway the right to impersonate it";
  }
  return "";
}

view::Health HealthOf(const Result& object) {
  if (!object.ok()) {
    view::Health health = view::Health::Of(object.error);
    health.message += Advice(health.reason);
    if (object.outcome == Outcome::kBlocked) health.state = kStalled;
    if (health.reason == apply::kStillDeleting || health.reason == apply::kNeedsAnother ||
        health.reason == kCredentialNotReady) {
      health.state = kProgressing;
    }
    return health;
  }
  const Progress& progress = object.decision.progress();
  if (progress.state() == Progress::STATE_FAILED) {
    return {.state = kStalled, .reason = "Unhealthy", .message = progress.message()};
  }
  if (progress.state() == Progress::STATE_READY || object.outcome == Outcome::kPruned) {
    return {.state = kReady};
  }
  return {.state = kProgressing,
          .reason = "Progressing",
          .message = progress.message().empty() ? "it was just written" : progress.message()};
}

// An error that is retried ranks first, so that the set is retried. Causes rank before effects.
int Urgency(const view::Health& health) {
  if (health.state == kReady) return 0;
  if (health.reason == apply::kNeedsAnother) return 1;
  if (health.reason == "Progressing") return 2;
  return health.state == kProgressing ? 3 : health.state == kStalled ? 4 : 5;
}

}  // namespace

view::Health HealthOf(const apply::Report& report, const std::vector<std::string>& contested) {
  view::Health worst{
      .state = kReady, .reason = "Applied", .message = "every object is applied and healthy"};
  size_t unready = 0;
  for (const Result& object : report.objects) {
    view::Health health = HealthOf(object);
    if (health.state != kReady) ++unready;
    if (Urgency(health) <= Urgency(worst)) continue;
    worst = std::move(health);
    worst.message.insert(0, object.Label() + ": ");
  }
  if (unready > 1) absl::StrAppend(&worst.message, " (", unready - 1, " more in status.objects)");
  if (!report.held.empty() && worst.state == kReady) {
    absl::StrAppend(&worst.message, "; not pruned yet: ", ListSome(report.held, 3));
  }

  view::Condition fight{"Contested", false, "Uncontested", ""};
  if (!contested.empty()) {
    fight = {"Contested", true, "Contested",
             absl::StrCat(ListSome(contested, 5),
                          "; the set has stopped correcting this. Stop that writer and change the "
                          "set, or list the field in the annotation lockstep.dev/ignore")};
    if (worst.state == kReady || worst.state == kProgressing) {
      worst = {.state = kStalled, .reason = fight.reason, .message = fight.message};
    }
  }
  worst.others.push_back(std::move(fight));
  return worst;
}

api::manifest_set::Status StatusOf(const apply::Report& report, const StringMap& notes) {
  using Entry = api::manifest_set::Object;
  std::vector<Entry> entries;
  for (const Result& object : report.objects) {
    if (object.outcome == Outcome::kPruned) continue;
    const view::Health health = HealthOf(object);
    Entry& entry = entries.emplace_back(Entry{.kind = object.resource.kind,
                                              .name = object.key.name,
                                              .version_of = object.version_of,
                                              .ready = health.state == kReady});
    if (const auto note = notes.find(object.Label()); note != notes.end())
      entry.note = note->second;
    if (entry.ready) continue;
    entry.reason = health.reason;
    entry.message = Abbreviate(health.message, kMaxMessageBytes);
  }
  api::manifest_set::Status status{.total = std::ssize(entries),
                                   .ready = std::ranges::count_if(entries, &Entry::ready)};
  if (entries.size() > kMaxListed) {
    std::ranges::stable_partition(entries, std::not_fn(&Entry::ready));
    entries.resize(kMaxListed);
  }
  status.objects = api::List<Entry>(std::move(entries));
  return status;
}

StringMap NotesOf(const apply::Report& report, const api::manifest_set::Status& previous) {
  StringMap notes;
  for (const auto& entry : previous.objects) notes[entry.kind + "/" + entry.name] = entry.note;
  for (const Result& object : report.objects) {
    const std::string& note = object.decision.note();
    if (!note.empty() && object.outcome != Outcome::kCreated) {
      notes[object.Label()] = note;
    } else if (object.outcome != Outcome::kUnchanged) {
      notes.erase(object.Label());
    }
  }
  return notes;
}

std::string DescribeChanges(const apply::Report& report) {
  std::vector<std::string> changes;
  for (const Result& object : report.objects) {
    if (!object.ok() || object.outcome == Outcome::kUnchanged) continue;
    std::vector<std::string> fields;
    for (const naming::v1::Difference& difference : object.decision.differences()) {
      fields.push_back(difference.path());
    }
    changes.push_back(absl::StrCat(NameOf(object.outcome), " ", object.Label()));
    if (!fields.empty()) absl::StrAppend(&changes.back(), " (", ListSome(fields, 3), ")");
  }
  return ListSome(changes, 10);
}

}  // namespace lockstep::gateway::manifestset
