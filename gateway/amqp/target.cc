#include "gateway/amqp/target.h"

#include "absl/strings/str_cat.h"
#include "gateway/core/config_data.h"
#include "lib/base/text.h"
#include "lib/base/time.h"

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

absl::StatusOr<v1::Trust> ResolveTrust(Runtime& runtime, const std::string& ns, const Json& tls) {
  v1::Trust trust;
  trust.set_server_name(StringAt(tls, "serverName"));
  if (const Json& ca = At(tls, "caSecretKeyRef"); !ca.is_null()) {
    ASSIGN_OR_RETURN(*trust.mutable_ca_pem(),
                     ReadText(runtime, {ns, StringAt(ca, "name")}, StringAt(ca, "key")));
  }
  return trust;
}

absl::StatusOr<v1::Management> ResolveManagement(Runtime& runtime, const view::Custom& server) {
  const std::string& ns = server.key.ns;
  const Json& spec = At(server.spec, "management");
  v1::Management management;
  management.set_url(StringAt(spec, "url"));
  const kube::Key account{ns, StringAt(spec, "credentialsSecretRef", "name")};
  ASSIGN_OR_RETURN(*management.mutable_username(), ReadText(runtime, account, "username"));
  ASSIGN_OR_RETURN(*management.mutable_password(), ReadText(runtime, account, "password"));
  ASSIGN_OR_RETURN(*management.mutable_trust(), ResolveTrust(runtime, ns, At(spec, "tls")));
  return management;
}

absl::StatusOr<v1::Listeners> ResolveListeners(Runtime& runtime, const view::Custom& server) {
  const Json& spec = At(server.spec, "amqp");
  v1::Listeners listeners;
  for (const Json& host : At(spec, "hosts")) listeners.add_hosts(AsString(host));
  listeners.set_skip_login_proof(BoolAt(server.spec, "verifyLogin") == false);
  listeners.set_tls(BoolAt(spec, "tls", "enabled") == true);
  if (listeners.tls()) {
    ASSIGN_OR_RETURN(*listeners.mutable_trust(),
                     ResolveTrust(runtime, server.key.ns, At(spec, "tls")));
  }
  return listeners;
}

v1::Policy PolicyOf(const view::Custom& server) {
  const Json& allow = At(server.spec, "allow");
  v1::Policy policy;
  policy.set_home_namespace(server.key.ns);
  for (const Json& item : At(allow, "namespaces")) policy.add_namespaces(AsString(item));
  for (const Json& item : At(allow, "vhosts")) policy.add_vhosts(AsString(item));
  for (const Json& item : At(allow, "tags")) policy.add_tags(AsString(item));
  for (const Json& item : At(allow, "adopt")) policy.add_adopt(AsString(item));
  return policy;
}

}  // namespace

void Target::DropListeners(const absl::Status& why) {
  spec_error.Update(why);
  v1::Listeners& listeners = *request.mutable_broker()->mutable_amqp();
  listeners.Clear();
  listeners.set_skip_login_proof(true);
}

absl::StatusOr<Target> ResolveTarget(Runtime& runtime, const view::Custom& server,
                                     const std::string& owner_id) {
  Target target;
  const absl::StatusOr<absl::Duration> interval =
      ParseDuration(StringAt(server.spec, "checkInterval"), kDefaultCheckInterval);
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
  *target.request.mutable_policy() = PolicyOf(server);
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

kube::Key ServerOf(const view::Custom& user) {
  const std::string& ns = StringAt(user.spec, "serverRef", "namespace");
  return {ns.empty() ? user.key.ns : ns, StringAt(user.spec, "serverRef", "name")};
}

}  // namespace lockstep::gateway::identities
