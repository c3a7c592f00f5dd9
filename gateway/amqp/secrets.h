// The Secrets of an AMQPUser: its immutable credentials, and the mutable copy of the current one.
// They have no owner reference, so that they outlive it until its broker users are gone.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "gateway/amqp/target.h"
#include "gateway/core/runtime.h"
#include "lib/preview/identity.h"

namespace lockstep::gateway::identities {

using SecretPtr = std::shared_ptr<const view::Config>;

struct OwnSecrets {
  // From the cache.
  static OwnSecrets Of(Runtime& runtime, const kube::Key& user);

  // Null if it is none of these.
  SecretPtr Find(std::string_view name) const;
  std::vector<SecretPtr> All() const;

  std::vector<SecretPtr> credentials;
  std::vector<SecretPtr> copies;
};

// Empty if it has none.
std::string UsernameIn(const view::Config& secret);
// When the copy last got another username, in whole seconds.
std::optional<absl::Time> ChangedAt(const view::Config& copy);

// The reason when admission changes or removes a key or an annotation that Lockstep sets on a
// Secret. Whatever it adds is accepted.
inline constexpr const char* kSecretEdited = "SecretEdited";

// Fails as StoreCredential() would because of admission, and stores nothing.
absl::Status DryRunCredential(Runtime& runtime, const view::AmqpUser& user,
                              const v1::Credential& credential);

// ABORTED if an earlier attempt turns out to have stored it: plan again, with that one. After
// SecretEdited, the Secret has been deleted again.
absl::Status StoreCredential(Runtime& runtime, const view::AmqpUser& user,
                             const v1::Credential& credential);

absl::Status RecordRights(Runtime& runtime, const view::Config& secret,
                          const v1::Credential& credential);

// Gives a credential from version 1 its ServerMark(), and returns it as it then is.
absl::StatusOr<SecretPtr> RecordServer(Runtime& runtime, const view::Config& credential,
                                       const kube::Key& server);

// Conflict if someone else's Secret has the name that `user` wants for its copy.
absl::Status CheckCopyName(Runtime& runtime, const view::AmqpUser& user);

// Gives the copy, if `user` wants one, the credential of this name. After SecretEdited, the copy is
// as it was.
absl::Status SyncCopy(Runtime& runtime, const view::AmqpUser& user, const std::string& secret_name);

// For a user whose spec is broken: makes the copy again from the published credential, if it is
// gone.
absl::Status RestoreLostCopy(Runtime& runtime, const view::AmqpUser& user,
                             const OwnSecrets& secrets);

// Reads the namespace's Secrets live, and caches the credentials that the cache lacked.
absl::Status CatchUpOnCredentials(Runtime& runtime, const std::string& ns);

}  // namespace lockstep::gateway::identities
