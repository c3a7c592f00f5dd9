#include "gateway/amqp/secrets.h"

#include <algorithm>
#include <array>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "lib/base/marks.h"
#include "lib/base/time.h"
#include "lib/rpc/convert.h"

namespace lockstep::gateway::identities {
namespace {

// Annotations on a copy.
using marks::kCopyOf;
constexpr const char* kChangedAt = "lockstep.dev/changed-at";

// The keys that Lockstep gives a credential. Admission may add others.
constexpr const char* kCaKey = "ca.crt";
constexpr std::array kOwnKeys = {"type", "provider", "username", "password",      "host",
                                 "port", "vhost",    "uri",      "transport_url", kCaKey};

template <typename Map>
Json Encoded(const Map& data) {
  Json encoded = Json::object();
  for (const auto& [key, value] : data) encoded[key] = absl::Base64Escape(value);
  return encoded;
}

Json SecretFor(const view::AmqpUser& user, const std::string& name, Json annotations, Json data) {
  annotations[marks::kOwner] = view::OwnerMark(kube::kAmqpUsers, user.key.name);
  Json metadata = {{"namespace", user.key.ns}, {"name", name}};
  if (const std::optional<kube::Key> set = user.Owner(kube::kConfiguredDaemonSets)) {
    metadata["labels"][marks::kSet] = set->name;
    annotations[marks::kNode] = user.Mark(marks::kNode);
  }
  metadata["annotations"] = std::move(annotations);
  return {{"apiVersion", "v1"},
          {"kind", "Secret"},
          {"metadata", std::move(metadata)},
          {"type", "Opaque"},
          {"data", std::move(data)}};
}

absl::Status NameTaken(std::string_view name, std::string_view advice) {
  return WithReason(absl::FailedPreconditionError(
                        absl::StrCat("Secret ", name, " exists and is not this user's; ", advice)),
                    "Conflict");
}

bool IsCopy(const view::Config& secret) { return !secret.Mark(kCopyOf).empty(); }

Json ChangingAnnotations(const v1::Credential& credential) {
  Json annotations = {{preview::kRights, credential.rights()}};
  if (!credential.password_sources().empty()) {
    annotations[preview::kPasswordSource] = absl::StrJoin(credential.password_sources(), ",");
  }
  return annotations;
}

Json CredentialSecret(const view::AmqpUser& user, const v1::Credential& credential) {
  Json annotations = {{preview::kSerial, absl::StrCat(credential.serial())},
                      {preview::kIssuedAt, FormatTimestamp(rpc::FromProto(credential.issued_at()))},
                      {preview::kIssuedFor, credential.issued_for()},
                      {preview::kServer, user.Server().ToString()}};
  annotations.update(ChangingAnnotations(credential));
  if (!credential.rotated_for().empty())
    annotations[preview::kRotatedFor] = credential.rotated_for();
  if (credential.system_trust()) annotations[preview::kSystemTrust] = "true";
  Json secret =
      SecretFor(user, credential.secret_name(), std::move(annotations), Encoded(credential.data()));
  secret["immutable"] = true;
  return secret;
}

// `sent` is a Secret, or a patch for one.
absl::Status CheckUnedited(const Json& sent, const view::Config& admitted) {
  const auto edited = [](std::string_view what, std::string_view name) {
    return WithReason(
        absl::InvalidArgumentError(absl::StrCat(
            "admission changes or removes the ", what, " ", name,
            " of its Secret; make the webhook or policy skip Secrets with the annotation ",
            marks::kOwner)),
        kSecretEdited);
  };
  for (const auto& [name, value] : AsStringMap(At(sent, "metadata", "annotations"))) {
    if (admitted.Mark(name) != value) return edited("annotation", name);
  }
  if (!admitted.Owner(kube::kAmqpUsers)) return edited("annotation", marks::kOwner);
  for (const char* key : kOwnKeys) {
    const std::string& value = StringAt(sent, "data", key);
    if (!value.empty() && absl::Base64Escape(admitted.credential.Get(key)) != value) {
      return edited("key", key);
    }
  }
  return absl::OkStatus();
}

bool IsCurrentCopy(const view::Config& copy, const view::Config& source) {
  return copy.Mark(kCopyOf) == source.key.name &&
         std::ranges::all_of(kOwnKeys, [&](const char* key) {
           const std::string_view value = source.credential.Get(key);
           return value.empty() || copy.credential.Get(key) == value;
         });
}

// Pods may read a copy at any moment, so both of these see first what admission would make of it.

absl::Status CreateCopy(Runtime& runtime, const view::AmqpUser& user, const std::string& name,
                        const view::Config& source) {
  const Json secret = SecretFor(
      user, name, {{kCopyOf, source.key.name}, {kChangedAt, FormatTimestamp(absl::Now())}},
      Encoded(source.credential.Unpack()));
  ASSIGN_OR_RETURN(const Json admitted,
                   runtime.client().Create(kube::kSecrets, secret, {.dry_run = true}));
  RETURN_IF_ERROR(CheckUnedited(secret, view::Config(admitted)));
  return runtime.secrets().Create(secret).status();
}

absl::Status UpdateCopy(Runtime& runtime, const view::Config& copy, const view::Config& source) {
  const StringMap data = source.credential.Unpack();
  Json annotations = {{kCopyOf, source.key.name}};
  if (UsernameIn(copy) != UsernameIn(source))
    annotations[kChangedAt] = FormatTimestamp(absl::Now());
  Json patch = {
      {"metadata", {{"resourceVersion", copy.resource_version}, {"annotations", annotations}}},
      {"data", Encoded(data)}};
  // Keys that others added outlast a rotation, but an edit of the credential is undone as a whole.
  const bool undoes_an_edit = copy.Mark(kCopyOf) == source.key.name;
  for (const auto& [key, value] : copy.credential.Unpack()) {
    if (!data.contains(key) && (undoes_an_edit || key == kCaKey)) patch["data"][key] = nullptr;
  }
  ASSIGN_OR_RETURN(const Json admitted,
                   runtime.client().Patch(kube::kSecrets, copy.key, patch, {.dry_run = true}));
  RETURN_IF_ERROR(CheckUnedited(patch, view::Config(admitted)));
  return runtime.secrets().Patch(copy.key, patch).status();
}

}  // namespace

OwnSecrets OwnSecrets::Of(Runtime& runtime, const kube::Key& user) {
  OwnSecrets own;
  for (SecretPtr& secret : runtime.secrets().Find(view::OwnedBy(kube::kAmqpUsers, user))) {
    (IsCopy(*secret) ? own.copies : own.credentials).push_back(std::move(secret));
  }
  return own;
}

SecretPtr OwnSecrets::Find(std::string_view name) const {
  for (const SecretPtr& secret : All()) {
    if (secret->key.name == name) return secret;
  }
  return nullptr;
}

std::vector<SecretPtr> OwnSecrets::All() const {
  std::vector<SecretPtr> all = credentials;
  all.insert(all.end(), copies.begin(), copies.end());
  return all;
}

std::string UsernameIn(const view::Config& secret) {
  return std::string(secret.credential.Get("username"));
}

std::optional<absl::Time> ChangedAt(const view::Config& copy) {
  return ParseTimestamp(copy.Mark(kChangedAt));
}

absl::Status DryRunCredential(Runtime& runtime, const view::AmqpUser& user,
                              const v1::Credential& credential) {
  const Json secret = CredentialSecret(user, credential);
  const absl::StatusOr<Json> admitted =
      runtime.client().Create(kube::kSecrets, secret, {.dry_run = true});
  if (absl::IsAlreadyExists(admitted.status())) return absl::OkStatus();
  RETURN_IF_ERROR(WithContext(admitted.status(), "storing the credential"));
  return CheckUnedited(secret, view::Config(*admitted));
}

absl::Status StoreCredential(Runtime& runtime, const view::AmqpUser& user,
                             const v1::Credential& credential) {
  const kube::Key key{user.key.ns, credential.secret_name()};
  const Json secret = CredentialSecret(user, credential);
  const absl::StatusOr<SecretPtr> created = runtime.secrets().Create(secret);
  if (created.ok()) {
    absl::Status edited = CheckUnedited(secret, **created);
    // Nothing knows its name yet. If it stays, the next plan finds it wanting and issues another.
    if (!edited.ok()) runtime.secrets().Delete(**created).IgnoreError();
    return edited;
  }
  if (!absl::IsAlreadyExists(created.status())) {
    return WithContext(created.status(), "storing the credential");
  }

  ASSIGN_OR_RETURN(const SecretPtr stored, runtime.secrets().Refresh(key));
  if (stored != nullptr && (stored->Owner(kube::kAmqpUsers) != user.key ||
                            stored->Mark(preview::kSerial) != absl::StrCat(credential.serial()))) {
    return NameTaken(key.name, "delete it");
  }
  return absl::AbortedError("the credential was already stored");
}

absl::Status RecordRights(Runtime& runtime, const view::Config& secret,
                          const v1::Credential& credential) {
  const Json patch = {
      {"metadata", {{"uid", secret.uid}, {"annotations", ChangingAnnotations(credential)}}}};
  return WithContext(runtime.secrets().Patch(secret.key, patch).status(), "recording the rights");
}

absl::StatusOr<SecretPtr> RecordServer(Runtime& runtime, const view::Config& credential,
                                       const kube::Key& server) {
  const Json patch = {
      {"metadata",
       {{"uid", credential.uid}, {"annotations", {{preview::kServer, server.ToString()}}}}}};
  return runtime.secrets().Patch(credential.key, patch);
}

absl::Status CheckCopyName(Runtime& runtime, const view::AmqpUser& user) {
  const std::string& name = user.spec.copy_to_secret;
  const SecretPtr copy = name.empty() ? nullptr : runtime.secrets().Get({user.key.ns, name});
  if (copy == nullptr || (copy->Owner(kube::kAmqpUsers) == user.key && IsCopy(*copy))) {
    return absl::OkStatus();
  }
  return NameTaken(name, "delete it, or choose another copyToSecret");
}

absl::Status SyncCopy(Runtime& runtime, const view::AmqpUser& user,
                      const std::string& secret_name) {
  const kube::Key key{user.key.ns, user.spec.copy_to_secret};
  if (key.name.empty()) return absl::OkStatus();
  const SecretPtr source = runtime.secrets().Get({key.ns, secret_name});
  if (source == nullptr || source->credential.empty()) {
    return absl::AbortedError("the credential has just been deleted");
  }
  const SecretPtr copy = runtime.secrets().Get(key);
  RETURN_IF_ERROR(CheckCopyName(runtime, user));
  if (copy != nullptr && copy->Owner(kube::kAmqpUsers) != user.key) {
    return absl::AbortedError("the copy has just been replaced");
  }
  if (copy != nullptr && IsCurrentCopy(*copy, *source)) return absl::OkStatus();
  return WithContext(copy == nullptr ? CreateCopy(runtime, user, key.name, *source)
                                     : UpdateCopy(runtime, *copy, *source),
                     "writing Secret " + key.name);
}

absl::Status RestoreLostCopy(Runtime& runtime, const view::AmqpUser& user,
                             const OwnSecrets& secrets) {
  const std::string& name = user.spec.copy_to_secret;
  const SecretPtr published = secrets.Find(user.status.secret_name);
  const bool is_lost = !name.empty() && runtime.secrets().Get({user.key.ns, name}) == nullptr;
  if (!is_lost || published == nullptr) return absl::OkStatus();
  return SyncCopy(runtime, user, published->key.name);
}

absl::Status CatchUpOnCredentials(Runtime& runtime, const std::string& ns) {
  std::vector<kube::Key> unseen;
  const auto visit = [&](const Json& item) {
    const view::Marked secret(item);
    if (secret.Owner(kube::kAmqpUsers) && runtime.secrets().Get(secret.key) == nullptr) {
      unseen.push_back(secret.key);
    }
  };
  RETURN_IF_ERROR(runtime.client().ForEach(kube::kSecrets, {.ns = ns}, visit).status());
  for (const kube::Key& key : unseen) RETURN_IF_ERROR(runtime.secrets().Refresh(key).status());
  return absl::OkStatus();
}

}  // namespace lockstep::gateway::identities
