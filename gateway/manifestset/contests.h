#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/time/time.h"
#include "lib/apply/apply.h"

namespace lockstep::gateway::manifestset {

// The tally of a set's corrections, by which it knows when it is in a fight. No I/O.
//
// Once a field has been taken back from the same writer three times, each within an hour of the
// last, it is left to that writer: until the set's spec changes, or the field is as wanted again.
class Contests {
 public:
  // `stored` is from ToJson(). That of another generation is dropped.
  Contests(const Json& stored, int64_t generation, absl::Time now);

  // `manager` is the set's own field manager. Its values differ when a credential has changed, and
  // that is no fight. But on the `second` pass in a row, admission must have changed them.
  void Note(const apply::Report& report, std::string_view manager, bool second);

  // For apply::Options.
  std::map<std::string, std::vector<std::string>> Yielded() const;
  // A phrase for each field that was yielded and then taken.
  std::vector<std::string> Describe() const;
  Json ToJson() const;

 private:
  struct Tally {
    std::string path;
    int64_t corrections = 0;
    absl::Time last;
    // The other writer's value stands.
    bool lost = false;
  };

  bool IsStale(const Tally& tally) const;
  void Count(const apply::Result& object, std::string_view manager, bool second);

  const int64_t generation_;
  const absl::Time now_;
  // By object, JSON pointer and writer.
  std::map<std::tuple<std::string, std::string, std::string>, Tally> tallies_;
};

}  // namespace lockstep::gateway::manifestset
