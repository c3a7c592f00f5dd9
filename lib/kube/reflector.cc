#include "lib/kube/reflector.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "lib/base/log.h"
#include "lib/base/status.h"
#include "lib/kube/error.h"
#include "lib/kube/watch.h"
#include "lib/process/metrics.h"

namespace lockstep::kube {
namespace {

// A page is in memory as a whole, and each Secret or ConfigMap may have a megabyte.
constexpr int kLargeObjectsPerPage = 16;
// Failures further apart than this do not add up.
constexpr absl::Duration kHealthyFor = absl::Minutes(2);

const metrics::Gauge kLastContact("lockstep_watch_last_contact_timestamp_seconds",
                                  "When a watch last got a list, an event or a clean end.");
const metrics::Counter kFailures("lockstep_watch_failures_total", "Failed lists and watches.");

}  // namespace

Reflector::Reflector(Client client, Resource resource, std::string scope, Sink sink,
                     WatchOptions options)
    : client_(std::move(client)),
      resource_(std::move(resource)),
      scope_(std::move(scope)),
      sink_(std::move(sink)),
      options_(options) {}

void Reflector::Run(std::stop_token stop) {
  int failures = 0;
  absl::Time last_failure = absl::InfinitePast();
  while (true) {
    const absl::Status status = Step(stop);
    if (stop.stop_requested() || absl::IsCancelled(status)) return;
    if (status.ok()) continue;
    const absl::Time now = options_.clock->TimeNow();
    failures = now - std::exchange(last_failure, now) > kHealthyFor ? 1 : failures + 1;
    kFailures.Add({{"resource", resource_.plural}});
    log::Warning(
        "watch failed",
        {{"resource", resource_.plural}, {"namespace", scope_}, {"error", status.message()}});
    const absl::Duration delay =
        ExponentialDelay(failures, options_.first_backoff, options_.longest_backoff);
    SleepFor(Jittered(delay, 0.25), stop, *options_.clock);
  }
}

absl::Status Reflector::Step(std::stop_token stop) {
  auto* const watching = std::get_if<Watching>(&state_);
  if (watching == nullptr) return List();
  const absl::Status status = Watch(*watching, stop);
  // Resuming would meet an undecodable event again.
  if (ReasonOf(status) == kExpired || absl::IsInvalidArgument(status)) state_ = Listing{};
  return status;
}

absl::Status Reflector::List() {
  sink_.store->BeginList(scope_);
  std::vector<ObjectPtr> staged;
  const bool may_be_large = resource_.kind == kSecrets.kind || resource_.kind == kConfigMaps.kind;
  const int page_size =
      may_be_large ? std::min(options_.page_size, kLargeObjectsPerPage) : options_.page_size;
  ASSIGN_OR_RETURN(
      std::string version,
      client_.ForEach(resource_, {.ns = scope_, .page_size = page_size},
                      [&](Json item) { staged.push_back(sink_.parse(std::move(item))); }));
  sink_.changed(sink_.store->Replace(scope_, staged, version));
  sink_.listed();
  NoteContact();
  state_ = Watching{std::move(version)};
  return absl::OkStatus();
}

absl::Status Reflector::Watch(Watching& state, std::stop_token stop) {
  ASSIGN_OR_RETURN(std::string path, PathOf(resource_, {.ns = scope_}));
  const absl::Duration timeout = Jittered(options_.watch_timeout, 1.0);
  const Call call{.path = std::move(path),
                  .query = {{"watch", "true"},
                            {"resourceVersion", state.version},
                            {"allowWatchBookmarks", "true"},
                            {"timeoutSeconds", absl::StrCat(absl::ToInt64Seconds(timeout))}},
                  .impersonate = client_.impersonated(),
                  .confidential = resource_.kind == kSecrets.kind};

  bool heard = false;
  const auto deliver = [&](WatchEvent event) {
    heard = true;
    state.version = StringAt(event.object, "metadata", "resourceVersion");
    if (event.type == WatchEvent::Type::kUpdated) {
      sink_.changed(sink_.store->Update(scope_, sink_.parse(std::move(event.object))));
    } else if (event.type == WatchEvent::Type::kDeleted) {
      sink_.changed(sink_.store->Remove(scope_, Object(event.object)));
    }
    NoteContact();
  };
  WatchDecoder decoder(client_.dropped());
  absl::Status decoded;
  const absl::Time start = options_.clock->TimeNow();
  RETURN_IF_ERROR(client_.transport().Stream(call, timeout + options_.silence_grace, stop,
                                             [&](std::string_view chunk) {
                                               decoded = decoder.Feed(chunk, deliver);
                                               return decoded.ok();
                                             }));
  RETURN_IF_ERROR(decoded);
  if (!heard && options_.clock->TimeNow() - start < absl::Seconds(1)) {
    return absl::UnavailableError("the watch ended at once");
  }
  NoteContact();
  return absl::OkStatus();
}

void Reflector::NoteContact() const {
  kLastContact.Set({{"resource", resource_.plural}},
                   static_cast<double>(absl::ToUnixSeconds(absl::Now())));
}

}  // namespace lockstep::kube
