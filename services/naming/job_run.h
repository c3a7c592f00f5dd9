// A Job with ttlSecondsAfterFinished disappears by itself. A memo, which the caller keeps, says
// that its spec has been run and how that ended, so that it neither runs twice nor passes for done.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/base/json.h"
#include "lockstep/naming/v1/objects.pb.h"

namespace lockstep::naming {

class JobRun {
 public:
  // Empty unless `wanted` is such a Job. `live` is null if there is none, and must outlive this.
  static std::optional<JobRun> Of(const Json& wanted, const Json& live, std::string_view memo);

  // This spec has been run, and its Job is gone or going. There is nothing to do but report.
  bool IsOver() const;
  // REQUIRES: IsOver().
  v1::DecideResponse Conclusion() const;

  // For the next request. `live_is_current` says that the live Job has the wanted spec, which a
  // memo from an earlier request may not show yet.
  std::string Memo(bool live_is_current) const;

  // Whether the Job may have its TTL, because losing it now would lose nothing.
  bool MayExpire() const;

 private:
  JobRun(std::string hash, const Json& live, std::string_view memo)
      : hash_(std::move(hash)), live_(&live), memo_(memo.starts_with(hash_) ? memo : "") {}

  // Of the spec.
  std::string hash_;
  const Json* live_;
  // Empty unless it is about this spec.
  std::string memo_;
};

}  // namespace lockstep::naming
