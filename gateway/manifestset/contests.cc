#include "gateway/manifestset/contests.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/time.h"

namespace lockstep::gateway::manifestset {
namespace {

constexpr int kMaxCorrections = 3;
// Longer than the interval at which GitOps tools apply.
constexpr absl::Duration kMemory = absl::Hours(1);
constexpr size_t kMaxTallies = 500;

}  // namespace

Contests::Contests(const Json& stored, int64_t generation, absl::Time now)
    : generation_(generation), now_(now) {
  if (IntAt(stored, "generation") != generation) return;
  for (const Json& entry : At(stored, "corrections")) {
    tallies_[{StringAt(entry, "object"), StringAt(entry, "pointer"), StringAt(entry, "writer")}] = {
        StringAt(entry, "path"), IntAt(entry, "count").value_or(0),
        ParseTimestamp(StringAt(entry, "last")).value_or(absl::UnixEpoch()),
        BoolAt(entry, "lost").value_or(false)};
  }
}

bool Contests::IsStale(const Tally& tally) const {
  return !tally.lost && now_ - tally.last > kMemory;
}

void Contests::Note(const apply::Report& report, std::string_view manager, bool second) {
  for (const apply::Result& object : report.objects) {
    if (!object.ok() || object.origin.empty()) continue;
    const std::string label = object.Label();
    const auto& unmet = object.decision.unmet();
    for (auto entry = tallies_.lower_bound({label, "", ""});
         entry != tallies_.end() && std::get<0>(entry->first) == label;) {
      Tally& tally = entry->second;
      const bool was_lost = tally.lost;
      tally.lost = tally.corrections >= kMaxCorrections &&
                   std::ranges::find(unmet, std::get<1>(entry->first)) != unmet.end();
      entry = was_lost && !tally.lost ? tallies_.erase(entry) : std::next(entry);
    }
    if (object.outcome == apply::Outcome::kUpdated || object.outcome == apply::Outcome::kReplaced) {
      Count(object, manager, second);
    }
  }
}

void Contests::Count(const apply::Result& object, std::string_view manager, bool second) {
  // Forgetting is a write, so it waits until there is something to count.
  std::erase_if(tallies_, [&](const auto& entry) { return IsStale(entry.second); });
  for (const naming::v1::Difference& difference : object.decision.differences()) {
    const bool ours = difference.writer() == manager && !difference.live().empty();
    if ((ours && !second) || difference.pointer().empty()) continue;
    const std::tuple key{object.Label(), difference.pointer(),
                         ours ? "admission" : difference.writer()};
    if (tallies_.size() >= kMaxTallies && !tallies_.contains(key)) continue;
    Tally& tally = tallies_[key];
    tally = {difference.path(), tally.corrections + 1, now_};
  }
}

std::map<std::string, std::vector<std::string>> Contests::Yielded() const {
  std::map<std::string, std::vector<std::string>> pointers;
  for (const auto& [key, tally] : tallies_) {
    const auto& [object, pointer, writer] = key;
    if (tally.corrections >= kMaxCorrections && !IsStale(tally))
      pointers[object].push_back(pointer);
  }
  return pointers;
}

std::vector<std::string> Contests::Describe() const {
  std::vector<std::string> phrases;
  for (const auto& [key, tally] : tallies_) {
    if (!tally.lost) continue;
    const auto& [object, pointer, writer] = key;
    // The server keeps no record of who removed a field.
    phrases.push_back(absl::StrCat(writer.empty() ? "another writer" : writer, " keeps changing ",
                                   tally.path, " (", pointer, ") of ", object));
  }
  return phrases;
}

Json Contests::ToJson() const {
  if (tallies_.empty()) return {};
  Json entries = Json::array();
  for (const auto& [key, tally] : tallies_) {
    const auto& [object, pointer, writer] = key;
    entries.push_back({{"object", object},
                       {"pointer", pointer},
                       {"writer", writer},
                       {"path", tally.path},
                       {"count", tally.corrections},
                       {"lost", tally.lost},
                       {"last", FormatTimestamp(tally.last)}});
  }
  return {{"generation", generation_}, {"corrections", entries}};
}

}  // namespace lockstep::gateway::manifestset
