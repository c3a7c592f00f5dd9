// The credentials that reconciles are writing into workloads at this moment. Until such a write
// lands, no object shows that the credential is in use, and a rotation could retire it.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "lib/view/resources.h"

namespace lockstep::gateway {

// Thread-safe.
class CredentialClaims {
 public:
  // What one reconcile has claimed, until this is destroyed.
  class Claim {
   public:
    // `holder` is the reconciled object, such as "ManifestSet/api".
    Claim(CredentialClaims& all, std::string holder) : all_(all), holder_(std::move(holder)) {}
    ~Claim();
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;

    // Claims the credential that the user's status names.
    void Add(const view::AmqpUser& user);

   private:
    CredentialClaims& all_;
    const std::string holder_;
    std::vector<kube::Key> secrets_;
  };

  // Who has claimed the credential in this Secret.
  std::set<std::string> HoldersOf(const kube::Key& secret);

  // Before any claim only. It gets the AMQPUser of each ended claim that HoldersOf() has named.
  void OnRelease(std::function<void(const kube::Key& user)> handler) {
    on_release_ = std::move(handler);
  }

 private:
  struct Entry {
    kube::Key user;
    bool was_named = false;
  };

  std::function<void(const kube::Key& user)> on_release_;
  absl::Mutex mu_;
  // By Secret, and then by holder. An object has one reconcile at a time.
  std::map<kube::Key, std::map<std::string, Entry>> claims_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::gateway
