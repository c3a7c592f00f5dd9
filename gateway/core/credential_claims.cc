#include "gateway/core/credential_claims.h"

namespace lockstep::gateway {

void CredentialClaims::Claim::Add(const view::AmqpUser& user) {
  const kube::Key secret{user.key.ns, user.status.secret_name};
  const absl::MutexLock lock(all_.mu_);
  if (all_.claims_[secret].try_emplace(holder_, Entry{user.key}).second) secrets_.push_back(secret);
}

CredentialClaims::Claim::~Claim() {
  std::vector<kube::Key> awaited;
  for (const kube::Key& secret : secrets_) {
    const absl::MutexLock lock(all_.mu_);
    std::map<std::string, Entry>& holders = all_.claims_[secret];
    if (const Entry& entry = holders[holder_]; entry.was_named) awaited.push_back(entry.user);
    holders.erase(holder_);
    if (holders.empty()) all_.claims_.erase(secret);
  }
  for (const kube::Key& user : awaited) all_.on_release_(user);
}

std::set<std::string> CredentialClaims::HoldersOf(const kube::Key& secret) {
  const absl::MutexLock lock(mu_);
  const auto claimed = claims_.find(secret);
  if (claimed == claims_.end()) return {};
  std::set<std::string> holders;
  for (auto& [holder, entry] : claimed->second) {
    entry.was_named = true;
    holders.insert(holder);
  }
  return holders;
}

}  // namespace lockstep::gateway
