// Where an API server is, and who we are to it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/clock_interface.h"
#include "lib/base/secret.h"
#include "lib/base/time.h"
#include "lib/http/endpoint.h"

namespace lockstep::kube {

struct Credentials {
  // A bearer token. Empty where a client certificate identifies us.
  Secret token;
  http::TlsOptions tls;
  // How long they may be used before they are loaded again.
  absl::Duration lifetime = absl::Minutes(1);
};

// Credentials that follow their files or plugin, so that a rotated token, certificate or CA needs
// no restart. Thread-safe.
class CredentialSource {
 public:
  using Loader = std::function<absl::StatusOr<Credentials>()>;

  explicit CredentialSource(Loader load, absl::Clock& clock = MonotonicClock())
      : load_(std::move(load)), clock_(clock) {}

  // Keeps the last good credentials when a later load fails.
  absl::StatusOr<std::shared_ptr<const Credentials>> Get();

  // The server refused them: the next Get() loads again.
  void Expire();

 private:
  const Loader load_;
  absl::Clock& clock_;
  // Held while loading, so that a plugin runs once for all callers.
  absl::Mutex mu_;
  std::shared_ptr<const Credentials> current_ ABSL_GUARDED_BY(mu_);
  absl::Time expires_ ABSL_GUARDED_BY(mu_) = absl::InfinitePast();
};

// Whom the API server is to take us for, if not the owner of the credentials.
struct Impersonation {
  // Empty: nobody.
  std::string username;
  std::string uid;
  std::vector<std::string> groups;
  std::multimap<std::string, std::string> extra;
};

struct Connection {
  // Scheme, host and any path prefix, without a trailing slash.
  std::string server;
  std::string proxy_url;
  std::shared_ptr<CredentialSource> credentials;
  Impersonation impersonation;
  // The context's namespace, or the pod's.
  std::string default_namespace = "default";
};

}  // namespace lockstep::kube
