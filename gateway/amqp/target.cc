#include "gateway/amqp/target.h"

#include "absl/strings/str_cat.h"
#include "gateway/core/config_data.h"
#include "lib/base/text.h"
#include "lib/base/time.h"
#include "lib/preview/identity.h"

namespace lockstep::gateway::identities {
namespace {

absl::Status InvalidSpec(std::string_view message) {
  return WithReason(absl::InvalidArgumentError(message), "InvalidSpec");
}

absl::StatusOr<std::string> ReadText(Runtime& runtime, const kube::Key& secret,
                                     const std::string& key) {
  ASSIGN_OR_RETURN(std::string text, ReadSecretKey(runtime, secret, key));
  if (text.empty() || !IsUtf8(text)) {
    return InvalidSpec(
        absl::StrCat("key ", key, " of Secret ", secret.ToString(), " is empty or not text"));
  }
  return text;
}

// `Tls` is that of the management API or of the AMQP listeners.
template <typename Tls>
absl::StatusOr<v1::Trust> ResolveTrust(Runtime& runtime, const std::string& ns, const Tls& tls) {
  v1::Trust trust;
  trust.set_server_name(tls.server_name);
  if (const auto& ca = tls.ca_secret_key_ref) {
    ASSIGN_OR_RETURN(*trust.mutable_ca_pem(), ReadText(runtime, {ns, ca->name}, ca->key));
  }
  return trust;
}

absl::StatusOr<v1::Management> ResolveManagement(Runtime& runtime, const view::AmqpServer& server) {
  const std::string& ns = server.key.ns;
  const api::amqp_server::Management& spec = server.spec.management;
  v1::Management management;
  management.set_url(spec.url);
  const kube::Key account{ns, spec.credentials_secret_ref.name};
  ASSIGN_OR_RETURN(*management.mutable_username(), ReadText(runtime, account, "username"));
  ASSIGN_OR_RETURN(*management.mutable_password(), ReadText(runtime, account, "password"));
  ASSIGN_OR_RETURN(*management.mutable_trust(), ResolveTrust(runtime, ns, api::OrEmpty(spec.tls)));
  return management;
}

absl::StatusOr<v1::Listeners> ResolveListeners(Runtime& runtime, const view::AmqpServer& server) {
  const api::amqp_server::Amqp& spec = server.spec.amqp;
  v1::Listeners listeners;
  listeners.mutable_hosts()->Assign(spec.hosts.begin(), spec.hosts.end());
  listeners.set_skip_login_proof(!server.spec.verify_login.value_or(true));
  listeners.set_tls(api::OrEmpty(spec.tls).enabled);
  if (listeners.tls()) {
    ASSIGN_OR_RETURN(*listeners.mutable_trust(), ResolveTrust(runtime, server.key.ns, *spec.tls));
  }
  return listeners;
}

v1::VhostSettings SettingsOf(const api::amqp_server::Vhost& vhost) {
  v1::VhostSettings settings;
  settings.set_name(vhost.name);
  settings.set_default_queue_type(vhost.default_queue_type);
  const api::amqp_server::Limits& limits = api::OrEmpty(vhost.limits);
  if (limits.connections) settings.set_max_connections(static_cast<int32_t>(*limits.connections));
  if (limits.queues) settings.set_max_queues(static_cast<int32_t>(*limits.queues));
  return settings;
}

}  // namespace

void Target::DropListeners(const absl::Status& why) {
  spec_error.Update(why);
  v1::Listeners& listeners = *request.mutable_broker()->mutable_amqp();
  listeners.Clear();
  listeners.set_skip_login_proof(true);
}

absl::StatusOr<Target> ResolveTarget(Runtime& runtime, const view::AmqpServer& server,
                                     const std::string& owner_id) {
  Target target;
  const absl::StatusOr<absl::Duration> interval =
      ParseDuration(server.spec.check_interval, kDefaultCheckInterval);
  if (interval.ok() && *interval >= absl::Seconds(1)) {
    target.check_interval = *interval;
  } else {
    target.spec_error = InvalidSpec("spec.checkInterval must be a duration of at least 1s");
  }
  v1::Broker& broker = *target.request.mutable_broker();
  ASSIGN_OR_RETURN(*broker.mutable_management(), ResolveManagement(runtime, server));
  absl::StatusOr<v1::Listeners> listeners = ResolveListeners(runtime, server);
  if (absl::IsNotFound(listeners.status()) || absl::IsInvalidArgument(listeners.status())) {
    target.DropListeners(listeners.status());
  } else {
    ASSIGN_OR_RETURN(*broker.mutable_amqp(), std::move(listeners));
  }
  for (const api::amqp_server::Vhost& vhost : server.spec.vhosts) {
    *broker.add_vhosts() = SettingsOf(vhost);
  }
  *target.request.mutable_policy() = preview::PolicyOf(server);
  target.request.set_installation(owner_id);
  return target;
}

absl::StatusOr<std::string> ReadSecretKey(Runtime& runtime, const kube::Key& secret,
                                          const std::string& key) {
  ASSIGN_OR_RETURN(const auto data, ReadData(runtime, kube::kSecrets, secret));
  if (const auto entry = data->find(key); entry != data->end()) return entry->second;
  return WithReason(
      absl::NotFoundError(absl::StrCat("Secret ", secret.ToString(), " has no key ", key)),
      "SecretKeyNotFound");
}

}  // namespace lockstep::gateway::identities
