#include "lib/kube/lease.h"

#include "absl/time/clock.h"
#include "lib/base/log.h"
#include "lib/base/status.h"

namespace lockstep::kube {
namespace {

std::string MicroTimeNow() {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", absl::Now(), absl::UTCTimeZone());
}

const std::string& HolderOf(const Json& lease) { return StringAt(lease, "spec", "holderIdentity"); }

}  // namespace

absl::StatusOr<std::unique_ptr<Elector>> Elector::Make(Connection connection,
                                                       LeaseOptions options) {
  if (options.identity.empty()) return absl::InvalidArgumentError("a candidate needs an identity");
  if (options.duration <= options.renew_deadline || options.retry <= absl::ZeroDuration() ||
      options.renew_deadline <= 1.2 * options.retry) {
    return absl::InvalidArgumentError(
        "the lease must outlast the renew deadline, and that 1.2 retry periods");
  }
  return std::unique_ptr<Elector>(new Elector(std::move(connection), std::move(options)));
}

Elector::Elector(Connection connection, LeaseOptions options)
    : options_(std::move(options)),
      client_(std::move(connection), {.user_agent = "lockstep-lease",
                                      .timeout = options_.renew_deadline / 2,
                                      .max_retries = 0}) {}

bool Elector::Acquire(std::stop_token stop) {
  do {
    const absl::StatusOr<bool> leading = TryToLead();
    if (leading.value_or(false)) return true;
    if (!leading.ok()) {
      log::Warning("cannot take the lease", {{"error", leading.status().message()}});
    }
  } while (SleepFor(Jittered(options_.retry / 2, 1.0), stop, *options_.clock));
  return false;
}

absl::Status Elector::Hold(std::stop_token stop) {
  while (SleepFor(options_.retry, stop, *options_.clock)) {
    if (!Leading()) return absl::DeadlineExceededError("the lease was not renewed in time");
    const absl::StatusOr<bool> leading = TryToLead();
    if (!leading.ok()) {
      log::Warning("cannot renew the lease", {{"error", leading.status().message()}});
    } else if (!*leading) {
      return absl::AbortedError("another gateway holds the lease");
    }
  }
  return absl::OkStatus();
}

absl::Status Elector::Release() {
  LeadUntil(absl::UnixEpoch());
  ASSIGN_OR_RETURN(Json lease, client_.Find(kLeases, options_.lease));
  if (HolderOf(lease) != options_.identity) return absl::OkStatus();
  lease["spec"]["holderIdentity"] = "";
  lease["spec"]["leaseDurationSeconds"] = 1;
  return client_.Update(kLeases, lease).status();
}

absl::Duration Elector::Remaining() const {
  return absl::FromUnixNanos(lead_until_nanos_) - options_.clock->TimeNow();
}

absl::StatusOr<bool> Elector::TryToLead() {
  // Taken before the write, since a rival counts from no earlier than that.
  const absl::Time start = options_.clock->TimeNow();
  ASSIGN_OR_RETURN(const Json lease, client_.Find(kLeases, options_.lease));
  // A deleted Lease tells its holder nothing, so the last record still has to run out.
  if (!lease.is_null() && At(lease, "spec") != At(observed_, "spec")) {
    observed_ = lease;
    observed_at_ = options_.clock->TimeNow();
  }
  const std::string& holder = HolderOf(observed_);
  const absl::Duration term =
      absl::Seconds(IntAt(observed_, "spec", "leaseDurationSeconds").value_or(0));
  if (!holder.empty() && holder != options_.identity && start < observed_at_ + term) {
    LeadUntil(absl::UnixEpoch());
    return false;
  }
  RETURN_IF_ERROR((lease.is_null() ? client_.Create(kLeases, Claimed(lease))
                                   : client_.Update(kLeases, Claimed(lease)))
                      .status());
  LeadUntil(start + options_.renew_deadline);
  return true;
}

Json Elector::Claimed(Json lease) const {
  const bool is_new = lease.is_null();
  if (is_new) {
    lease = {{"apiVersion", kLeases.api_version},
             {"kind", kLeases.kind},
             {"metadata", {{"namespace", options_.lease.ns}, {"name", options_.lease.name}}}};
  }
  const bool takes_over = HolderOf(lease) != options_.identity;
  Json& spec = lease["spec"];
  spec["renewTime"] = MicroTimeNow();
  spec["leaseDurationSeconds"] =
      absl::ToInt64Seconds(absl::Ceil(options_.duration, absl::Seconds(1)));
  if (takes_over) {
    spec["holderIdentity"] = options_.identity;
    spec["acquireTime"] = MicroTimeNow();
    spec["leaseTransitions"] = is_new ? 0 : IntAt(spec, "leaseTransitions").value_or(0) + 1;
  }
  return lease;
}

}  // namespace lockstep::kube
