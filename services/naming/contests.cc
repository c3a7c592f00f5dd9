#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "lib/base/json.h"
#include "lib/base/time.h"
#include "lib/rpc/convert.h"
#include "services/naming/input.h"
#include "services/naming/naming.h"

namespace lockstep::naming {
namespace {

using Applied = v1::TallyContestsRequest::Applied;

constexpr int kMaxCorrections = 3;
// Longer than the interval at which GitOps tools apply.
constexpr absl::Duration kMemory = absl::Hours(1);
constexpr size_t kMaxTallies = 500;

class Contests {
 public:
  // A tally that cannot be read is an empty one: the fight is then counted again.
  explicit Contests(const v1::TallyContestsRequest& request)
      : request_(request), now_(rpc::FromProto(request.now())) {
    const Json stored = ParseJson(request.tally()).value_or(Json());
    if (IntAt(stored, "generation") != request.generation()) return;
    for (const Json& entry : At(stored, "corrections")) {
      const Field field{StringAt(entry, "object"), StringAt(entry, "pointer"),
                        StringAt(entry, "writer")};
      tallies_[field] = {StringAt(entry, "path"),
                         std::min<int64_t>(IntAt(entry, "count").value_or(0), kMaxCorrections),
                         ParseTimestamp(StringAt(entry, "last")).value_or(absl::UnixEpoch()),
                         BoolAt(entry, "lost").value_or(false)};
    }
  }

  void Note(const Applied& applied) {
    for (auto entry = tallies_.lower_bound({applied.object(), "", ""});
         entry != tallies_.end() && entry->first.object == applied.object();) {
      Tally& tally = entry->second;
      const bool was_lost = tally.lost;
      tally.lost = tally.corrections >= kMaxCorrections &&
                   std::ranges::count(applied.unmet(), entry->first.pointer) > 0;
      entry = was_lost && !tally.lost ? tallies_.erase(entry) : std::next(entry);
    }
    if (!applied.corrected().empty()) Count(applied);
  }

  v1::TallyContestsResponse Result() const {
    v1::TallyContestsResponse response;
    Json entries;
    for (const auto& [field, tally] : tallies_) {
      entries.push_back({{"object", field.object},
                         {"pointer", field.pointer},
                         {"writer", field.writer},
                         {"path", tally.path},
                         {"count", tally.corrections},
                         {"lost", tally.lost},
                         {"last", FormatTimestamp(tally.last)}});
      if (tally.corrections >= kMaxCorrections && !IsStale(tally)) {
        v1::TallyContestsResponse::Field& yielded = *response.add_yielded();
        yielded.set_object(field.object);
        yielded.set_pointer(field.pointer);
      }
      if (!tally.lost) continue;
      // The server keeps no record of who removed a field.
      response.add_contested(absl::StrCat(field.writer.empty() ? "another writer" : field.writer,
                                          " keeps changing ", tally.path, " (", field.pointer,
                                          ") of ", field.object));
    }
    if (entries.empty()) return response;
    response.set_tally(DumpJson({{"generation", request_.generation()}, {"corrections", entries}}));
    return response;
  }

 private:
  struct Field {
    auto operator<=>(const Field&) const = default;

    std::string object;
    std::string pointer;
    std::string writer;
  };
  struct Tally {
    std::string path;
    int64_t corrections = 0;
    absl::Time last;
    // The other writer's value stands.
    bool lost = false;
  };

  bool IsStale(const Tally& tally) const { return !tally.lost && now_ - tally.last > kMemory; }

  void Count(const Applied& applied) {
    // Forgetting is a write, so it waits until there is something to count.
    std::erase_if(tallies_, [&](const auto& entry) { return IsStale(entry.second); });
    for (const v1::Difference& difference : applied.corrected()) {
      const bool ours =
          difference.writer() == request_.field_manager() && !difference.live().empty();
      if ((ours && !request_.second_pass()) || difference.pointer().empty()) continue;
      const Field field{applied.object(), difference.pointer(),
                        ours ? "admission" : difference.writer()};
      if (tallies_.size() >= kMaxTallies && !tallies_.contains(field)) continue;
      Tally& tally = tallies_[field];
      tally = {difference.path(), std::min<int64_t>(tally.corrections + 1, kMaxCorrections), now_};
    }
  }

  const v1::TallyContestsRequest& request_;
  const absl::Time now_;
  std::map<Field, Tally> tallies_;
};

}  // namespace

absl::StatusOr<v1::TallyContestsResponse> TallyContests(const v1::TallyContestsRequest& request) {
  RETURN_IF_ERROR(CheckBatchSize(request.objects_size()));
  if (!request.has_now()) return absl::InvalidArgumentError("now is not set");
  Contests contests(request);
  for (const Applied& applied : request.objects()) contests.Note(applied);
  return contests.Result();
}

}  // namespace lockstep::naming
