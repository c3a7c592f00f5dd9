#include "services/amqp/link.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/time.h"
#include "lib/rpc/retry_after.h"
#include "services/amqp/reasons.h"

namespace lockstep::amqp {
namespace {

constexpr absl::Duration kLinkLifetime = absl::Minutes(10);
static_assert(kLinkLifetime > Throttle::kLongestPause);

bool SaysBusy(const http::Response& response) {
  const bool asks_for_time = response.status >= 500 && response.retry_after.has_value();
  return response.status == 429 || response.status == 503 || asks_for_time;
}

}  // namespace

absl::Status Throttle::Observe(const http::Response& response, absl::Time now) {
  if (!SaysBusy(response)) return absl::OkStatus();
  const absl::Duration pause =
      std::clamp(response.retry_after.value_or(kShortestPause), kShortestPause, kLongestPause);
  {
    const absl::MutexLock lock(mu_);
    paused_until_ = std::max(paused_until_, now + pause);
    http_status_ = response.status;
  }
  return Check(now);
}

absl::Status Throttle::Check(absl::Time now) const {
  const absl::MutexLock lock(mu_);
  if (now >= paused_until_) return absl::OkStatus();
  // The message has no time in it, since it ends up in conditions.
  const absl::Status busy = absl::UnavailableError(absl::StrCat(
      "the broker, or a proxy in front of it, is busy or away: it answered HTTP ", http_status_));
  return rpc::WithRetryAfter(WithReason(busy, kBrokerBusy), paused_until_ - now);
}

std::shared_ptr<Link> Links::To(const std::string& url) {
  const absl::Time now = MonotonicClock().TimeNow();
  const absl::MutexLock lock(mu_);
  absl::erase_if(entries_,
                 [&](const auto& entry) { return now - entry.second.used > kLinkLifetime; });
  Entry& entry = entries_[url];
  if (entry.link == nullptr) entry.link = std::make_shared<Link>();
  entry.used = now;
  return entry.link;
}

void Links::CloseLater(absl::flat_hash_set<std::string> usernames,
                       absl::AnyInvocable<void()> close) {
  const absl::MutexLock lock(mu_);
  closing_.remove_if([](const Closing& each) {
    return each.done.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  closing_.push_back({std::move(usernames), std::async(std::launch::async, std::move(close))});
}

void Links::AwaitClosed(const std::vector<std::string>& usernames, absl::Time deadline) {
  std::vector<std::shared_future<void>> awaited;
  {
    const absl::MutexLock lock(mu_);
    for (const Closing& each : closing_) {
      const auto is_closing = [&](const std::string& name) {
        return each.usernames.contains(name);
      };
      if (std::ranges::any_of(usernames, is_closing)) awaited.push_back(each.done);
    }
  }
  for (const auto& done : awaited) done.wait_until(absl::ToChronoTime(deadline));
}

}  // namespace lockstep::amqp
