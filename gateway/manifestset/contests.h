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
  Contests(const Json& stored, int64_t generation);

  // `manager` is the set's own field manager.
  void Note(const apply::Report& report, std::string_view manager, absl::Time now);

  // For apply::Options.
  std::map<std::string, std::vector<std::string>> Yielded() const;
  // A phrase for each yielded field.
  std::vector<std::string> Describe() const;
  Json ToJson() const;

 private:
  struct Tally {
    std::string path;
    int64_t corrections = 0;
    absl::Time last;
  };

  const int64_t generation_;
  // By object, JSON pointer and writer.
  std::map<std::tuple<std::string, std::string, std::string>, Tally> tallies_;
};

}  // namespace lockstep::gateway::manifestset
