#include "gateway/daemonset/history.h"

#include "absl/strings/str_cat.h"
#include "lib/base/log.h"
#include "lib/base/status.h"
#include "lib/base/time.h"
#include "lib/preview/history.h"

namespace lockstep::gateway::daemonset {
namespace {

constexpr int64_t kDefaultLimit = 10;
constexpr absl::Duration kRetry = absl::Seconds(10);

}  // namespace

absl::Duration History::Record(const kube::Client& client, const preview::Inputs& inputs) {
  const int64_t limit = inputs.set->spec.revision_history_limit.value_or(kDefaultLimit);
  const std::string attempt = absl::StrCat(inputs.set->uid, " ", inputs.revision, " ", limit);
  const absl::Time now = MonotonicClock().TimeNow();
  if (attempt != attempted_ || now >= retry_at_) {
    attempted_ = attempt;
    const absl::Status status = Write(client, inputs, limit);
    retry_at_ = status.ok() ? absl::InfiniteFuture() : now + kRetry;
    if (!status.ok()) log::Warning("cannot record a revision", {{"error", status.message()}});
  }
  return retry_at_ - now;
}

absl::Status History::Write(const kube::Client& client, const preview::Inputs& inputs,
                            size_t limit) {
  changes_.clear();
  ASSIGN_OR_RETURN(std::vector<preview::Revision> history,
                   preview::ReadHistory(client, inputs.set->key));
  const preview::Revision* last = history.empty() ? nullptr : &history.back();
  if (last != nullptr && last->id == inputs.revision) {
    changes_ = last->changes;
  } else {
    preview::Revision next = preview::Revision::Of(inputs, last);
    changes_ = next.changes;
    RETURN_IF_ERROR(client.Create(kube::kControllerRevisions, next.Manifest(*inputs.set)).status());
    history.push_back(std::move(next));
  }
  for (size_t i = 0; i + limit + 1 < history.size(); ++i) {
    RETURN_IF_ERROR(
        client.Delete(kube::kControllerRevisions, history[i].key, {.uid = history[i].uid})
            .status());
  }
  return absl::OkStatus();
}

}  // namespace lockstep::gateway::daemonset
