#include "lib/kube/connection.h"

#include "lib/base/log.h"

namespace lockstep::kube {

absl::StatusOr<std::shared_ptr<const Credentials>> CredentialSource::Get() {
  const absl::MutexLock lock(mu_);
  if (clock_.TimeNow() < expires_) return current_;
  absl::StatusOr<Credentials> loaded = load_();
  if (loaded.ok()) {
    current_ = std::make_shared<const Credentials>(*std::move(loaded));
    expires_ = clock_.TimeNow() + current_->lifetime;
    return current_;
  }
  if (current_ == nullptr) return loaded.status();
  log::Warning("keeping the last Kubernetes credentials", {{"error", loaded.status().message()}});
  expires_ = clock_.TimeNow() + absl::Seconds(5);
  return current_;
}

void CredentialSource::Expire() {
  const absl::MutexLock lock(mu_);
  expires_ = absl::InfinitePast();
}

}  // namespace lockstep::kube
